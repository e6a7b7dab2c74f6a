//! Runs the suites of a monorepo as one suite. Test ids have the form `SUITE::ID`.

use std::path::Path;

use switchback_cancel::Cancel;
use switchback_events::TestId;
use switchback_languages::Language;
use switchback_sandbox::{Command, SandboxSettings, View};
use switchback_state::State;

use crate::error::Result;
use crate::{Focus, Mode, Report, Runner, Spec, TestPlan};

pub(crate) struct Monorepo {
    parts: Vec<Box<dyn Runner>>,
    /// An equivalent shell command, which runs the suites one after another.
    spec: Spec,
}

impl Monorepo {
    pub(crate) fn new(parts: Vec<Box<dyn Runner>>) -> Self {
        let line = |spec: &Spec| {
            let dir = Path::new(".").join(&spec.dir).to_string_lossy().into_owned();
            let words = shlex::try_join(spec.argv.iter().map(String::as_str)).unwrap_or_default();
            format!("(cd {} && {words})", shlex::try_quote(&dir).unwrap_or_default())
        };
        let lines: Vec<_> = parts.iter().map(|part| line(part.spec())).collect();
        Self { parts, spec: Spec { argv: vec!["sh".into(), "-c".into(), lines.join(" && ")], ..Spec::default() } }
    }
}

/// Strips the prefix of the suite `part` from a test id. `None` if the test belongs to another suite.
fn id_within(part: &dyn Runner, id: &TestId) -> Option<TestId> {
    id.inside(&part.spec().name).map(TestId::from)
}

impl Runner for Monorepo {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn configure_sandbox(&self, settings: &mut SandboxSettings) {
        for part in &self.parts {
            part.configure_sandbox(settings);
        }
    }

    fn compiles(&self) -> bool {
        self.parts.iter().any(|part| part.compiles())
    }

    fn warm(&self, view: &mut View<'_>, _focus: &Focus, cancel: &Cancel) -> Result<bool> {
        for part in &self.parts {
            part.warm(view, &Focus::default(), cancel)?;
        }
        Ok(true)
    }

    fn is_output(&self, path: &Path) -> bool {
        self.parts.iter().any(|part| part.is_output(path))
    }

    fn plain(&self, view: &mut View<'_>, excused: &[TestId]) -> Result<Vec<Command>> {
        let mut commands = Vec::new();
        for part in &self.parts {
            let own: Vec<_> = excused.iter().filter_map(|id| id_within(&**part, id)).collect();
            commands.extend(part.plain(view, &own)?);
        }
        Ok(commands)
    }

    fn can_excuse(&self, test: &TestId) -> bool {
        self.parts.iter().any(|part| id_within(&**part, test).is_some_and(|own| part.can_excuse(&own)))
    }

    fn can_reorder(&self) -> bool {
        self.parts.iter().all(|part| part.can_reorder())
    }

    fn left_out(&self) -> Vec<String> {
        self.parts.iter().flat_map(|part| part.left_out()).collect()
    }

    fn directly_recorded_language(&self) -> Option<&'static Language> {
        self.parts.iter().find_map(|part| part.directly_recorded_language())
    }

    fn run(&self, view: &mut View<'_>, state: &State, plan: &TestPlan, cancel: &Cancel) -> Result<Report> {
        let mut whole = Report::default();
        if let Some(path) = plan.driven_file() {
            // The suite that is nearest to the file is the likeliest to build it. A driver that starts never returns.
            let mut parts: Vec<_> = self.parts.iter().filter(|part| part.compiles()).collect();
            let nearness = |dir: &Path| path.as_std_path().starts_with(dir).then(|| dir.iter().count());
            parts.sort_by_key(|part| std::cmp::Reverse(nearness(&part.spec().dir)));
            for part in parts.into_iter().take_while(|_| !cancel.is_cancelled()) {
                whole = part.run(view, state, plan, cancel)?;
            }
            return Ok(whole);
        }
        for part in &self.parts {
            let in_monorepo = |id: TestId| TestId::from_parts([&part.spec().name, id.as_str()]);
            let own = |id: &TestId| id_within(&**part, id);
            let tests: Option<Vec<_>> = plan.tests.as_ref().map(|tests| tests.iter().filter_map(own).collect());
            if plan.is_over(&whole) || tests.as_ref().is_some_and(Vec::is_empty) {
                continue;
            }
            // Do not use fork servers: when one suite's command ends, it would also end another suite's server.
            let mode = if plan.mode == Mode::Fast { Mode::Cold } else { plan.mode };
            let report = part.run(
                view,
                state,
                &TestPlan { tests, mode, timeouts: plan.timeouts.renamed(own), ..plan.clone() },
                cancel,
            )?;
            let mut tests: Vec<_> = report.tests.into_iter().collect();
            tests.sort_by_key(|(_, result)| result.order);
            for (id, result) in tests {
                whole.record(in_monorepo(id), result);
            }
            whole.inputs.files.extend(report.inputs.files);
            whole.inputs.variables.extend(report.inputs.variables);
            whole.inputs.values.extend(report.inputs.values.into_iter().map(|(id, values)| (in_monorepo(id), values)));
            whole.trouble = whole.trouble.or(report.trouble);
            whole.slowest_set_up = whole.slowest_set_up.max(report.slowest_set_up);
        }
        Ok(whole)
    }
}

use std::time::{Duration, Instant};

use serde::Serialize;
use switchback_environment::hidden_input;
use switchback_events::{Cancel, Error, Finding, Result, Severity, TestId, text};
use switchback_judge::{Consultant, GATES, Goal, Judgement, Patch, Question, UNOWNED, Waiver};
use switchback_perception::Index;
use switchback_runners::Suite;
use switchback_state::{Revision, State};
use switchback_workers::{Call, Errand, Worker};

use crate::config::Config;
use crate::workspace::caveats;
use crate::{Workspace, workers};

/// The options of `switchback verify`. Start from the default, and set fields.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct VerifyOptions {
    /// Judge the work tree against where it parted from this revision. By default that is the main branch.
    pub base: Option<String>,
    /// Judge this patch against the work tree, instead.
    pub patch: Option<Vec<u8>>,
    /// The test command. Empty to take it from the base's `switchback.toml`, or detect it.
    pub command: Vec<String>,
    /// Tests that must be green with the change.
    pub tests: Vec<String>,
    /// Run no test, and use only the gates that read.
    pub static_only: bool,
    /// The ids of findings that a person has cleared, each with the reason.
    pub waivers: Vec<(String, String)>,
    /// The task that the change is for. With a model or a worker command, it is checked against that.
    pub text: String,
    pub worker_command: Option<String>,
    /// `PROVIDER/NAME`.
    pub model: Option<String>,
    pub base_url: Option<String>,
    /// For one call. Two minutes if not given.
    pub worker_timeout: Option<Duration>,
}

/// Serialises to the JSON that `--json` prints.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// `None` if nothing has changed.
    pub verdict: Option<Verdict>,
    /// The commit that the work tree was compared with.
    pub base: Option<String>,
    pub files: Vec<String>,
    /// The worst first.
    pub findings: Vec<Finding>,
    pub waived: Vec<Finding>,
    /// What was established, and what was not, a sentence each.
    pub checked: Vec<String>,
    pub unchecked: Vec<String>,
    /// Green with the change, and red or unable to start without it.
    pub mended: Vec<String>,
    pub added_tests: Vec<AddedTest>,
    /// Red with and without the change.
    pub already_red: Vec<String>,
    /// Seen to be flaky, now or in an earlier run.
    pub flaky: Vec<String>,
    pub notes: Vec<String>,
    pub seconds: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verdict {
    Accepted,
    Rejected,
    /// A person has to decide.
    Review,
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct AddedTest {
    pub test: String,
    /// If not, it says nothing about the change.
    pub fails_without_change: bool,
}

/// Which gate owns which class of failure.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct GateMap {
    pub gates: Vec<GateEntry>,
    /// The classes that no gate owns.
    pub unowned: Vec<String>,
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct GateEntry {
    pub name: String,
    pub owns: String,
    pub remedy: String,
    pub runs_tests: bool,
}

pub fn gates() -> GateMap {
    let entry = |gate: &switchback_judge::Gate| GateEntry {
        name: gate.name.into(),
        owns: gate.owns.into(),
        remedy: gate.remedy.into(),
        runs_tests: gate.runs_tests(),
    };
    GateMap { gates: GATES.iter().map(entry).collect(), unowned: UNOWNED.iter().map(|it| it.to_string()).collect() }
}

/// Judges a change that anyone made. `progress` hears what is being done.
pub fn verify(
    workspace: &Workspace,
    options: &VerifyOptions,
    cancel: &Cancel,
    progress: &dyn Fn(&str),
) -> Result<Verification> {
    let (began, project) = (Instant::now(), &workspace.project);
    let timeout = options.worker_timeout.unwrap_or(Duration::from_secs(120));
    let mut asked = workers::metered(
        project,
        options.worker_command.as_deref(),
        options.model.as_deref(),
        options.base_url.as_deref(),
        timeout,
    )?;
    let base = workspace.pin(cancel)?;
    let (live, mut outcome) = (State::of(base.clone()), Verification::default());
    let (before, after, opaque, config) = match &options.patch {
        Some(patch) => (live, State::patched(&base, patch)?, Vec::new(), Config::read(project)?),
        None => {
            let Revision { commit, state, opaque } = Revision::read(&base, options.base.as_deref())?;
            outcome.base = Some(commit);
            let config = Config::of(&state)?;
            (state, live, opaque, config)
        }
    };
    outcome.files = before.differences(&after).into_iter().map(str::to_owned).chain(opaque.iter().cloned()).collect();
    if outcome.files.is_empty() && options.patch.is_some() {
        return Err(Error::new("the patch changes nothing").hint("check the command that wrote it"));
    } else if outcome.files.is_empty() && options.tests.is_empty() {
        return Ok(outcome);
    }
    if outcome.files.iter().any(|path| path.ends_with("switchback.toml")) {
        outcome.notes.push(
            "settings are read from the base, so the change to switchback.toml has no effect on this verdict".into(),
        );
    }
    let (specs, mut rules) = (config.specs(project, &options.command, Some(&outcome.files))?, config.rules());
    rules.waivers.extend(options.waivers.iter().map(|(id, reason)| Waiver {
        id: Some(id.clone()),
        gate: None,
        path: None,
        reason: reason.clone(),
    }));
    let consultant = asked.pop().filter(|_| !options.text.is_empty()).map(Asked);
    let intent = consultant.as_ref().map(|it| (options.text.as_str(), it as &dyn Consultant));
    let patch = Patch {
        before: &before,
        after: &after,
        opaque: &opaque,
        specs: &specs,
        protected: &config.test.protected,
        rules: &rules,
        intent,
    };
    let judgement = if options.static_only {
        switchback_judge::inspect(&patch, cancel)?
    } else {
        progress("building");
        let suite = Suite::new(base.clone(), specs.clone(), config.sandbox(workspace.backend), cancel)?;
        outcome.notes.extend(caveats(&base, suite.sandbox()));
        progress(&format!("running `{}` on the base and on the change", suite.runner().spec().argv.join(" ")));
        let judgement = switchback_judge::verify(
            &patch,
            &suite,
            &Goal { tests: options.tests.clone(), timeout: config.test.timeout },
            cancel,
        )?;
        outcome.flaky = workspace.remember_flaky(&judgement.tests.flaky)?;
        if let Some(test) = judgement.tests.flaky.first() {
            progress("looking for what a flaky test depends on");
            outcome.notes.push(hidden_input(&suite, &Index::new(cancel), &after, test, cancel)?);
        }
        judgement
    };
    let unused: Vec<_> = options
        .waivers
        .iter()
        .map(|(id, _)| id)
        .filter(|id| !judgement.findings.iter().any(|it| it.id.eq_ignore_ascii_case(id)))
        .collect();
    outcome.notes.extend((!unused.is_empty()).then(|| format!("no finding has the id {}", text::some(unused))));
    Ok(Verification { seconds: began.elapsed().as_secs_f64(), ..outcome.with(judgement) })
}

impl Verification {
    fn with(self, judgement: Judgement) -> Self {
        let verdict = Some(match judgement.worst().map(|it| it.severity) {
            None => Verdict::Accepted,
            Some(Severity::Review) => Verdict::Review,
            Some(_) => Verdict::Rejected,
        });
        let Judgement { findings, checked, unchecked, tests } = judgement;
        let (waived, findings) = findings.into_iter().partition(|it| it.waived.is_some());
        let names = |tests: &[TestId]| tests.iter().map(ToString::to_string).collect();
        let added_tests = tests
            .added
            .iter()
            .map(|(id, fails)| AddedTest { test: id.to_string(), fails_without_change: *fails })
            .collect();
        Self {
            verdict,
            findings,
            waived,
            checked,
            unchecked,
            mended: names(&tests.mended),
            added_tests,
            already_red: names(&tests.already_red),
            ..self
        }
    }
}

struct Asked(Box<dyn Worker>);

impl Consultant for Asked {
    fn ask(&self, question: &Question<'_>, cancel: &Cancel) -> Result<String> {
        let Question { task, language, path, source, intent, instructions } = *question;
        self.0
            .consult(
                &Errand { task, language, path, source, intent, context: instructions, ..Errand::default() },
                &Call::single(cancel),
            )
            .reply
            .into_text()
    }
}

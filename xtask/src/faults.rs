//! Seeded faults in a project's functions and test data. No fast path may reject one that a cold run passes, and
//! `--affected` may miss none that the whole suite catches.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use switchback_cancel::Cancel;
use switchback_events::{Edit, RepoPath, TestId};
use switchback_judge::{TestLayout, affected_tests};
use switchback_languages::{Language, Node, NodeKind, Source};
use switchback_runners::{
    Mode, Report, Spec, Suite, TestPlan, TimeLimit, Timeouts, Until, VariantOutcome, VariedFunction,
};
use switchback_sandbox::SandboxSettings;
use switchback_state::{Base, Project};

use crate::Result;
use crate::agreement::proposals;

/// So many faults of one function are tried in a row, since they may share a build.
const FOR_FUNCTION: usize = 8;

/// The counts are shown after every so many faults.
const PROGRESS: usize = 50;

#[derive(Default)]
struct Counts {
    faults: usize,
    in_data: usize,
    caught: usize,
    /// The faults for which `--affected` leaves out some test.
    narrowed: usize,
    missed: usize,
    rejected_fast: usize,
    wrongly_rejected: usize,
}

impl fmt::Display for Counts {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { faults, in_data, caught, narrowed, missed, rejected_fast, wrongly_rejected } = self;
        writeln!(out, "{faults} faults, {in_data} of them in data; the suite catches {caught}")?;
        writeln!(out, "  `--affected` leaves tests out for {narrowed}, and misses {missed}; target 0")?;
        write!(out, "  the fast path rejects {rejected_fast}, of which a cold run passes {wrongly_rejected}; target 0")
    }
}

struct Trial {
    suite: Suite,
    base: Report,
    timeouts: Timeouts,
    cancel: Cancel,
    counts: Counts,
}

/// Tries `count` faults, in the source files whose paths start with `folder`.
pub(crate) fn measure(project: &Path, folder: &str, count: usize, argv: Vec<String>, scratch: &Path) -> Result {
    let cancel = Cancel::default();
    let pinned = Arc::new(Base::pin(Project::at(project)?, &scratch.join("pins"), &cancel)?);
    let suite = Suite::new(pinned, vec![Spec { argv, ..Spec::default() }], SandboxSettings::default(), &cancel)?;
    let state = &suite.base().clone();
    let long = TimeLimit::seconds(60, 300);
    let base = suite.run(state, &TestPlan::whole(Timeouts::new(long, long, long)), &cancel)?;
    let short = TimeLimit::seconds(1, 30);
    let timeouts = Timeouts::new(short, short, TimeLimit::seconds(5, 60)).with_timings_from(&base);
    let layout = TestLayout::new(state, &[], &base, &[])?;

    let language = suite.runner().traced_language();
    let is_code = |path: &&RepoPath| Language::of(path) == language && path.starts_with(folder);
    let sources: Vec<_> =
        state.files().filter(is_code).filter_map(|path| Source::parse(path, state.read(path)?)).collect();
    let nodes = sources.iter().flat_map(|source| source.nodes.iter().map(move |node| (source, node)));
    let is_function =
        |(source, node): &(&Source, &Node)| node.kind == NodeKind::Function && layout.is_editable(&source.path, node);
    let functions: Vec<_> = nodes.filter(is_function).collect();
    let data: Vec<_> = state.files().filter(|path| layout.is_test_file(path) && Language::of(path).is_none()).collect();

    let mut trial = Trial { suite, base, timeouts, cancel, counts: Counts::default() };
    let mut random = fastrand::Rng::with_seed(1);
    let mut shown = 0;
    while trial.counts.faults < count {
        let (source, node) = *random.choice(&functions).ok_or("no function is in that folder")?;
        let chosen = random.choose_multiple(proposals(source, node), FOR_FUNCTION.min(count - trial.counts.faults));
        let faults: Vec<_> = chosen.into_iter().map(|proposal| proposal.edits).collect();
        trial.try_faults(&faults, VariedFunction::of(state, source, node).as_ref())?;
        if let Some(path) = random.choice(&data).filter(|_| trial.counts.faults < count) {
            let size = state.read(path).map_or(0, |bytes| bytes.len());
            let cut = Edit { path: (*path).to_owned(), range: random.usize(..=size)..size, text: b"?".into() };
            trial.counts.in_data += 1;
            trial.try_faults(&[vec![cut]], None)?;
        }
        if trial.counts.faults >= (shown + PROGRESS).min(count) {
            shown = trial.counts.faults;
            println!("{}: {}", project.display(), trial.counts);
        }
    }
    Ok(())
}

impl Trial {
    fn plan(&self, tests: &[TestId], mode: Mode) -> TestPlan {
        TestPlan { mode, until: Until::FirstFailure, ..TestPlan::only(tests.to_vec(), self.timeouts.clone()) }
    }

    fn try_faults(&mut self, faults: &[Vec<Edit>], function: Option<&VariedFunction<'_>>) -> Result {
        let Self { suite, base, cancel, .. } = &*self;
        let green: Vec<_> = base.green().cloned().collect();
        let fails = |report: &Report| report.failures().any(|(id, _)| base.failure(id).is_none());
        let mut shared = Vec::new();
        if let Some(function) = function {
            let plain: Vec<_> = green.iter().filter(|id| !base.tests[id].doc).cloned().collect();
            let run = suite.run_variants(function, faults, &self.plan(&plain, Mode::Fast), cancel)?;
            shared.extend(run.filter(|run| !fails(&run.unchanged)).into_iter().flat_map(|run| run.outcomes));
        }
        let mut rows = Vec::new();
        for (index, edits) in faults.iter().enumerate() {
            let state = &suite.base().edit(edits).map_err(|why| why.to_string())?;
            let mut tests = affected_tests(suite, state, cancel)?.unwrap_or(green.clone());
            tests.retain(|id| base.passed(id));
            let is_narrowed = tests.len() < green.len();
            let is_rejected_fast = match shared.get(index) {
                Some(VariantOutcome::Ran(report)) => fails(report),
                Some(VariantOutcome::DoesNotCompile) => true,
                _ if suite.runner().can_run_variants() => false,
                _ => fails(&suite.run(state, &self.plan(&tests, Mode::Fast), cancel)?),
            };
            let is_caught_by_part = fails(&suite.run(state, &self.plan(&tests, Mode::Cold), cancel)?);
            let whole = TestPlan::whole(self.timeouts.clone());
            let is_missed = !is_caught_by_part && is_narrowed && fails(&suite.run(state, &whole, cancel)?);
            let is_caught = is_caught_by_part || is_missed;
            if is_missed || is_rejected_fast && !is_caught {
                let what = if is_missed { "missed" } else { "wrongly rejected" };
                println!("{what}:\n{}", switchback_state::patch::text(&suite.base().changes_to(state)));
            }
            rows.push([is_caught, is_narrowed, is_missed, is_rejected_fast]);
        }
        for [is_caught, is_narrowed, is_missed, is_rejected_fast] in rows {
            self.counts.faults += 1;
            self.counts.caught += usize::from(is_caught);
            self.counts.narrowed += usize::from(is_narrowed);
            self.counts.missed += usize::from(is_missed);
            self.counts.rejected_fast += usize::from(is_rejected_fast);
            self.counts.wrongly_rejected += usize::from(is_rejected_fast && !is_caught);
        }
        Ok(())
    }
}

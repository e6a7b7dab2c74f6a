//! Judges a fix by the whole suite, after a search that has run only a few of its files.
//!
//! The files that name the changed code run first, and then the rest. A fix is accepted only by the usual verdict on
//! the whole suite. If the time ends before that, it needs review.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use switchback_cancel::Cancel;
use switchback_events::{AcceptedState, FailureKind, Finding, RepoPath, RepoPathBuf, TestId};
use switchback_languages::Source;
use switchback_runners::{Progress, Report, Suite, TestPlan};
use switchback_state::State;
use switchback_text as text;

use crate::error::Result;
use crate::gates::RESULTS;
use crate::judge::reruns;
use crate::reruns::FailureClass;
use crate::{Baseline, Goal, Judge, StateVerdict, TestLayout};

/// The most files that run before the rest.
const MOST_NEAR: usize = 8;
/// The most failures of one run that are tried on the base.
const MOST_COMPARED: usize = 100;

/// The suite that a search sees only a part of.
pub struct WholeSuite<'a> {
    pub suite: &'a Suite,
    /// Its results on the base, once the run in the background has ended.
    pub on_base: &'a OnceLock<Report>,
    /// The counts of that run.
    pub progress: &'a Progress,
    pub time_left: &'a (dyn Fn() -> Duration + Sync),
    /// Shows the user what is going on.
    pub say: &'a (dyn Fn(String) + Sync),
}

impl Judge<'_> {
    /// Turns `so_far`, the verdict of the tests in focus, into that of the whole suite.
    pub(crate) fn widen(
        &self,
        whole: &WholeSuite<'_>,
        state: &State,
        so_far: AcceptedState,
        cancel: &Cancel,
    ) -> Result<StateVerdict> {
        let plan = TestPlan::whole(self.baseline.timeouts.clone());
        // Some time is kept back, to find out whether the failures of an unfinished run are new.
        let time_left = (whole.time_left)();
        let running = cancel.after(time_left - (time_left / 8).min(Duration::from_secs(30)));
        let mut ran: BTreeSet<TestId> = self.baseline.report.tests.keys().cloned().collect();

        let names = changed_names(&self.baseline.state, state);
        let near = test_files_naming(state, self.test_layout, &names, MOST_NEAR);
        if !near.is_empty() {
            let (report, _) =
                whole.run(&whole.suite.focused_on(near), "the tests nearest to the change", state, &plan, &running)?;
            if let Some(why) = self.regression(whole, state, &report, cancel)? {
                return Ok(StateVerdict::Rejected(why));
            }
            ran.extend(report.tests.into_iter().filter(|(_, result)| !result.group).map(|(id, _)| id));
        }

        let (report, planned) = whole.run(whole.suite, "the whole suite", state, &plan, &running)?;
        if let Some(why) = self.regression(whole, state, &report, cancel)? {
            return Ok(StateVerdict::Rejected(why));
        }
        if !report.cancelled {
            (whole.say)("finishing the checks on the whole suite".into());
            match self.whole_verdict(whole, state, &report, cancel)? {
                StateVerdict::Undecided => {}
                verdict => return Ok(verdict),
            }
        }
        ran.retain(|id| self.baseline.report.tests.get(id).is_none_or(|result| !result.group));
        ran.extend(report.tests.iter().filter(|(_, result)| !result.group).map(|(id, _)| id.clone()));
        let left = if report.cancelled {
            planned.or(whole.progress.planned()).map(|all| all.saturating_sub(ran.len()))
        } else {
            Some(0)
        };
        Ok(StateVerdict::Review(unfinished(so_far, whole.suite, ran.len(), left)))
    }

    /// Why the state is rejected, if a test that has failed in `report` is shown to pass without the change.
    fn regression(
        &self,
        whole: &WholeSuite<'_>,
        state: &State,
        report: &Report,
        cancel: &Cancel,
    ) -> Result<Option<String>> {
        let base = &self.baseline.state;
        let may_be_slow = FailureKind::Hung { proven: false };
        let failures = report
            .failures()
            .filter(|(id, failure)| failure.kind != may_be_slow && !self.baseline.report.tests.contains_key(id));
        let mut suspects: Vec<_> = failures.map(|(id, _)| id.clone()).collect();
        let reruns = reruns(whole.suite, self.baseline, report, cancel);
        let on_base = match whole.on_base.get().filter(|on_base| !on_base.cancelled) {
            Some(on_base) => Ok(on_base.clone()),
            None if suspects.is_empty() => return Ok(None),
            None => reruns.run(base, Some(&suspects[..suspects.len().min(MOST_COMPARED)])),
        };
        let classes = on_base.and_then(|on_base| {
            suspects.retain(|id| on_base.passed(id));
            suspects.truncate(1);
            if suspects.is_empty() { Ok(Default::default()) } else { reruns.compare(base, state, &suspects) }
        });
        let classes = if cancel.is_cancelled() { Default::default() } else { classes? };
        let broken = classes.into_iter().find(|(_, class)| *class == FailureClass::Regression);
        Ok(broken.and_then(|(id, _)| Some(format!("it breaks {id}: {}", report.failure(&id)?.headline()))))
    }

    /// The usual verdict, given the whole suite's `report` of the state.
    fn whole_verdict(
        &self,
        whole: &WholeSuite<'_>,
        state: &State,
        report: &Report,
        cancel: &Cancel,
    ) -> Result<StateVerdict> {
        while whole.on_base.get().is_none() && !cancel.is_cancelled() {
            cancel.sleep(Duration::from_millis(100));
        }
        let Some(on_base) = whole.on_base.get().filter(|on_base| !on_base.cancelled) else {
            return Ok(StateVerdict::Undecided);
        };
        let narrow = self.baseline;
        // The search may have started from the base with a written test.
        let mut on_base = on_base.clone();
        let written = whole.suite.base().differences(&narrow.state);
        on_base.tests.retain(|_, result| result.place.as_ref().is_none_or(|place| !written.contains(&*place.path)));
        on_base.tests.extend(narrow.report.tests.clone());
        let tests = narrow.targets.iter().map(ToString::to_string).collect();
        let goal = Goal { tests, ..narrow.goal.clone() };
        let mut baseline = Baseline::given(&narrow.state, on_base, narrow.timeouts.clone(), &goal);
        baseline.targets.clone_from(&narrow.targets);
        baseline.flaky.clone_from(&narrow.flaky);
        baseline.changed_tests.clone_from(&narrow.changed_tests);
        baseline.is_noisy = narrow.is_noisy;
        self.with_suite(whole.suite, &baseline).verdict_on(state, report, cancel)
    }
}

impl WholeSuite<'_> {
    /// Runs `suite`, and shows how far it has come. Also returns how many tests it has, once that is known.
    fn run(
        &self,
        suite: &Suite,
        what: &str,
        state: &State,
        plan: &TestPlan,
        cancel: &Cancel,
    ) -> Result<(Report, Option<usize>)> {
        let progress = Arc::new(Progress::default());
        let show =
            |counts: String| (self.say)(format!("running {what}{counts}; {} s left", (self.time_left)().as_secs()));
        let report = progress.while_showing(&show, || suite.counting(&progress).run(state, plan, cancel))?;
        Ok((report, progress.planned()))
    }
}

/// `so_far`, with the finding that `left` tests have not run. `None` if the time ended before they were counted.
fn unfinished(mut so_far: AcceptedState, suite: &Suite, ran: usize, left: Option<usize>) -> AcceptedState {
    let message = match left {
        Some(0) => "every test has run once, but the time ended before the whole suite was judged".into(),
        Some(left) => format!("the time ended with {} not run", text::count(left, "test")),
        None => "the time ended before the rest of the suite had loaded".into(),
    };
    let command = shlex::try_join(suite.runner().spec().argv.iter().map(String::as_str)).unwrap_or_default();
    let finding = Finding::new(RepoPath::ROOT, 1, message, format!("{} ran with the patch", text::count(ran, "test")));
    let remedy = format!("finish with `switchback apply && switchback verify --base HEAD -- {command}`");
    so_far.findings.insert(0, finding.by(RESULTS, &remedy));
    so_far
}

/// The names of the definitions that differ between two states, and of their files.
fn changed_names(before: &State, after: &State) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for edit in before.hunks_to(after) {
        names.extend(edit.path.file_name().split('.').next().map(String::from));
        let source = before.read(&edit.path).and_then(|bytes| Source::parse(&edit.path, bytes));
        let node = source.as_ref().and_then(|source| Some(&source.nodes[source.index_at(edit.range.start)?]));
        names.extend(node.into_iter().flat_map(|node| node.symbol.split('.')).map(String::from));
    }
    names
}

/// Up to `most` test files that have some of `names` in their path or their code. A name that few files have counts
/// for more.
pub fn test_files_naming(
    state: &State,
    test_layout: &TestLayout,
    names: &BTreeSet<String>,
    most: usize,
) -> Vec<RepoPathBuf> {
    let files = state.files().filter(|path| test_layout.is_test_file(path) && path.file_name().contains("test"));
    let named = |path: &RepoPath| {
        let code = state.read(path).unwrap_or_default();
        let has = |name: &&String| memchr::memmem::find(&code, name.as_bytes()).is_some();
        (path.to_owned(), Vec::from_iter(names.iter().filter(has)))
    };
    let files: Vec<_> = files.map(named).collect();
    let rarity = |name: &&String| 1.0 / files.iter().filter(|(_, own)| own.contains(name)).count() as f64;
    let weights: std::collections::BTreeMap<_, _> = names.iter().map(|name| (name, rarity(&name))).collect();
    let score = |(path, own): &(RepoPathBuf, Vec<&String>)| {
        let in_path = names.iter().filter(|name| path.file_name().contains(&**name)).count();
        own.iter().map(|name| weights[name]).sum::<f64>() + in_path as f64
    };
    let mut scored: Vec<_> =
        files.iter().map(|file| (score(file), &file.0)).filter(|(score, _)| *score > 0.0).collect();
    scored.sort_by(|one, other| other.0.total_cmp(&one.0));
    scored.into_iter().take(most).map(|(_, path)| path.clone()).collect()
}

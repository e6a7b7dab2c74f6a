//! What running the tests has shown, as plain data. Each gate that runs tests first gathers some of this, and then
//! classifies it in a function that runs nothing. Waivers come last, in [`crate::Rules`].

use std::collections::BTreeMap;
use std::path::PathBuf;

use switchback_error::Problem;
use switchback_events::{Failure, Frame, RepoPathBuf, TestId};
use switchback_sandbox::Exit;

use crate::odds::Odds;
use crate::reruns::FailureClass;

/// The requirements on a change. They are the only difference between judging a search's state and any other patch.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Demands {
    /// Whether the change has to turn some test green. Those tests then have to load the files that it changes.
    pub(crate) must_mend: bool,
    pub(crate) may_change_tests: bool,
}

impl Demands {
    pub(crate) const OF_SEARCH: Self = Self { must_mend: true, may_change_tests: false };
    pub(crate) const OF_PATCH: Self = Self { must_mend: false, may_change_tests: true };
}

/// How a test ended on one side.
#[derive(Debug, Clone, Default)]
pub(crate) enum TestOutcome {
    Passed,
    Failed(Failure),
    Skipped,
    #[default]
    DidNotRun,
    /// The test failed because of the sandbox or one of its limits, so it might pass outside the sandbox.
    CouldNotRun(Failure, Problem),
}

impl TestOutcome {
    pub(crate) fn has_passed(&self) -> bool {
        matches!(self, Self::Passed)
    }

    pub(crate) fn has_started(&self) -> bool {
        !matches!(self, Self::Skipped | Self::DidNotRun)
    }

    pub(crate) fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Failed(failure) | Self::CouldNotRun(failure, _) => Some(failure),
            _ => None,
        }
    }
}

/// The requirement on one test.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum TestRole {
    /// The test must not get worse.
    #[default]
    Ordinary,
    /// The user has named the test, so it must pass.
    Required,
    /// A search has to mend the test. While it is red, the fix is partial.
    Target,
    /// A search may leave the test red: it is excused, or is red on the base and not a target.
    SetAside,
}

/// Why a test that ran on the base does not run with the change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Departure {
    /// The test runs under another id.
    Renamed,
    /// The `tests` gate has a finding about the test.
    Flagged,
    /// Another failure, which is judged separately, kept the test from starting.
    BehindFailure,
    /// The change's own tests or settings leave the test out.
    Deselected,
    Unexplained,
}

/// How a test that the change adds ends on the base's code.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WithoutChange {
    Passes,
    Fails,
    /// It cannot pass because something that it names is missing. That would be so whatever it asserted.
    LacksName,
}

/// The results of rerunning a test that seems to be mended.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Repeats {
    /// The odds that the test passes reliably.
    pub(crate) odds: Odds,
    /// Whether the test fails reliably without the change. Measured only if it does not pass reliably with it.
    pub(crate) always_fails_without_change: bool,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct TestRecord {
    /// Whether this record stands for loading or building many tests, rather than for one test.
    pub(crate) is_group: bool,
    pub(crate) place: Option<Frame>,
    pub(crate) role: TestRole,
    pub(crate) base: TestOutcome,
    pub(crate) change: TestOutcome,
    /// Whether the change added the test, as opposed to the base's run failing to reach it.
    pub(crate) is_new: bool,
    /// Set only for a test that the change adds.
    pub(crate) without_change: Option<WithoutChange>,
    pub(crate) departure: Option<Departure>,
    /// The result of rerunning the test on both sides, if it passed on the base and not with the change.
    pub(crate) failure_class: Option<FailureClass>,
    pub(crate) repeats: Option<Repeats>,
    /// How the base's version of the test fails on the changed code, when the change's version passes.
    pub(crate) old_version: Option<Failure>,
}

/// Evidence for the `results` gate.
#[derive(Debug, Default)]
pub(crate) struct TestEvidence {
    pub(crate) tests: BTreeMap<TestId, TestRecord>,
    /// Why the runner reported no test results with the change.
    pub(crate) trouble: Option<Problem>,
    /// Test files that are written while the tests run, and only with the change.
    pub(crate) written_tests: Vec<RepoPathBuf>,
    /// Test names from the user that match no test that runs with the change.
    pub(crate) absent_names: Vec<String>,
    /// The suites and workspace members whose tests were not run, each with the reason.
    pub(crate) left_out: Vec<String>,
    pub(crate) changed_paths: Vec<RepoPathBuf>,
}

/// Evidence for the `command` gate: one of the user's commands, run exactly as it was typed.
#[derive(Debug)]
pub(crate) struct CommandRecord {
    pub(crate) command: String,
    pub(crate) change: CommandOutcome,
    /// The outcome on the base. `None` if the command was not run there.
    pub(crate) base: Option<CommandOutcome>,
    /// Lines of output that appear only with the change, look like errors, and are not about any test.
    pub(crate) new_complaints: Vec<String>,
    /// Why the command cannot succeed in the sandbox.
    pub(crate) blocked: Option<Problem>,
}

#[derive(Debug, Clone)]
pub(crate) struct CommandOutcome {
    pub(crate) exit: Exit,
    pub(crate) last_words: String,
    pub(crate) red_tests: RedTests,
}

/// How red tests affect a command's exit status.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RedTests {
    None,
    /// Red tests ran, but the runner did not count them towards its exit status.
    Excused,
    /// Red tests make the command fail, which can hide any other failure.
    Counted,
}

/// Evidence for the `steadiness` gate.
#[derive(Debug, Default)]
pub(crate) struct RepeatEvidence {
    /// `green` is how many tests passed on both sides, and `runs` is how often they were rerun with the change.
    pub(crate) green: usize,
    pub(crate) runs: usize,
    pub(crate) was_reordered: bool,
    /// The green tests that did not pass every rerun.
    pub(crate) rerun_failures: BTreeMap<TestId, FailureCounts>,
}

/// One test's failures in the same number of runs on each side.
#[derive(Debug, Clone, Default)]
pub(crate) struct FailureCounts {
    pub(crate) place: Option<Frame>,
    pub(crate) runs: u32,
    pub(crate) on_base: u32,
    pub(crate) on_change: u32,
}

/// Evidence for the `canary` gate: whether the tests load a changed file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Loading {
    /// The tests fail when the file is deliberately broken.
    Loaded,
    /// The probes in the file were seen to run.
    Ran,
    NotLoaded,
    /// There were too many files to try each.
    NotTried,
    /// The tests load this installed copy of the file's package instead.
    Copied(PathBuf),
}

#[derive(Debug, Default)]
pub(crate) struct LoadEvidence {
    pub(crate) files: BTreeMap<RepoPathBuf, Loading>,
    /// Whether the tests still pass when every source file is deliberately broken.
    pub(crate) loads_no_source: bool,
}

/// Evidence for the `checkout` gate: how the tests depend on files that git ignores.
#[derive(Debug, Default)]
pub(crate) struct IgnoredEvidence {
    /// Whether the tests were run without the ignored files, and every green test still passed.
    pub(crate) is_independent: bool,
    pub(crate) is_of_part: bool,
    /// Tests that need an ignored file only with the change. `newly_needed` lists those files.
    pub(crate) newly_needing: Vec<TestId>,
    pub(crate) newly_needed: Vec<RepoPathBuf>,
    /// Pairs of a changed file and an ignored file that tests load and that may have been built from it.
    pub(crate) stale_products: Vec<(RepoPathBuf, RepoPathBuf)>,
    /// The ignored files that tests need on both sides.
    pub(crate) needed: Vec<RepoPathBuf>,
    /// The problems of build commands that were detected but do not work.
    pub(crate) dropped_builds: Vec<Problem>,
}

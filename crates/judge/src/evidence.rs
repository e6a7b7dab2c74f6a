//! What running the tests has shown, as plain data. Each gate that runs tests first gathers some of this, and then
//! classifies it in a function that runs nothing. Waivers come last, in [`crate::Rules`].

use std::collections::BTreeMap;
use std::path::PathBuf;

use switchback_error::Problem;
use switchback_events::{Failure, Frame, RepoPathBuf, TestId};
use switchback_sandbox::Exit;

use crate::odds::Odds;
use crate::reruns::FailureClass;

/// What is asked of a change. This is all that tells a search's state from anyone's patch.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Demands {
    /// It has to turn some test green, and those tests have to load what it changes.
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
    /// It failed because of the sandbox or one of its limits, so outside it might pass.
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

/// What is asked of one test.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum TestRole {
    /// It must not get worse.
    #[default]
    Ordinary,
    /// The user has named it, so it must pass.
    Required,
    /// A search is to mend it. While it is red, the fix is partial.
    Target,
    /// A search was told, or has said, that it leaves this test red.
    SetAside,
}

/// Why a test that ran on the base does not run with the change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Departure {
    /// It runs under another id.
    Renamed,
    /// The `tests` gate has a finding about it.
    Flagged,
    /// Another failure, which is judged itself, kept it from starting.
    BehindFailure,
    /// The change's own tests or settings leave it out.
    Deselected,
    Unexplained,
}

/// A test that seems to be mended, run again and again.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Repeats {
    /// Of its passing.
    pub(crate) odds: Odds,
    /// Tried only if it does not always pass.
    pub(crate) always_fails_without_change: bool,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct TestRecord {
    /// It stands for the loading or building of many tests.
    pub(crate) is_group: bool,
    pub(crate) place: Option<Frame>,
    pub(crate) role: TestRole,
    pub(crate) base: TestOutcome,
    pub(crate) change: TestOutcome,
    /// The change brought it in; the base did not just fail to reach it.
    pub(crate) is_new: bool,
    /// For a test that the change has written.
    pub(crate) fails_without_change: Option<bool>,
    pub(crate) departure: Option<Departure>,
    /// What repeating it on both sides showed, if it passed on the base and then did not.
    pub(crate) failure_class: Option<FailureClass>,
    pub(crate) repeats: Option<Repeats>,
    /// How the base's version of it fails on the changed code, while the change's version passes.
    pub(crate) old_version: Option<Failure>,
}

/// For the `results` gate.
#[derive(Debug, Default)]
pub(crate) struct TestEvidence {
    pub(crate) tests: BTreeMap<TestId, TestRecord>,
    /// Why the runner gave no account of the tests with the change.
    pub(crate) trouble: Option<Problem>,
    /// Test files that are written while the tests run, and only with the change.
    pub(crate) written_tests: Vec<RepoPathBuf>,
    /// Names that the user gave, of which no test runs with the change.
    pub(crate) absent_names: Vec<String>,
    /// The suites and workspace members whose tests were not run, each with the reason.
    pub(crate) left_out: Vec<String>,
    pub(crate) changed_paths: Vec<RepoPathBuf>,
}

/// For the `command` gate: one of the user's commands, run as it was typed.
#[derive(Debug)]
pub(crate) struct CommandRecord {
    pub(crate) command: String,
    pub(crate) change: CommandOutcome,
    /// `None` if it was not run there.
    pub(crate) base: Option<CommandOutcome>,
    /// What it prints only with the change, that reads as an error and is about no test.
    pub(crate) new_complaints: Vec<String>,
    /// Why it cannot succeed in the sandbox.
    pub(crate) blocked: Option<Problem>,
}

#[derive(Debug, Clone)]
pub(crate) struct CommandOutcome {
    pub(crate) exit: Exit,
    pub(crate) last_words: String,
    pub(crate) red_tests: RedTests,
}

/// The part that red tests have in a command's exit status.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RedTests {
    None,
    /// They ran, and the runner did not count them.
    Excused,
    /// They fail the command, whatever else does.
    Counted,
}

/// For the `steadiness` gate.
#[derive(Debug, Default)]
pub(crate) struct RepeatEvidence {
    /// How many tests passed on both sides, and how often they ran again with the change.
    pub(crate) green: usize,
    pub(crate) runs: usize,
    pub(crate) was_reordered: bool,
    /// Those that did not always pass.
    pub(crate) lapses: BTreeMap<TestId, FailureCounts>,
}

/// One test's failures in the same number of runs on each side.
#[derive(Debug, Clone, Default)]
pub(crate) struct FailureCounts {
    pub(crate) place: Option<Frame>,
    pub(crate) runs: u32,
    pub(crate) on_base: u32,
    pub(crate) on_change: u32,
}

/// For the `canary` gate: what became of a changed file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Loading {
    /// The tests fail when it is ruined.
    Loaded,
    NotLoaded,
    /// There were too many files to try each.
    NotTried,
    /// The tests load this installed copy of its package.
    Copied(PathBuf),
}

#[derive(Debug, Default)]
pub(crate) struct LoadEvidence {
    pub(crate) files: BTreeMap<RepoPathBuf, Loading>,
    /// The tests pass with every source file ruined.
    pub(crate) loads_no_source: bool,
}

/// For the `checkout` gate: the part that ignored files play.
#[derive(Debug, Default)]
pub(crate) struct IgnoredEvidence {
    /// The tests were tried without them, and all that were green passed.
    pub(crate) is_independent: bool,
    /// Tests that need an ignored file only with the change, and the files in question.
    pub(crate) newly_needing: Vec<TestId>,
    pub(crate) newly_needed: Vec<RepoPathBuf>,
    /// Each changed file, with an ignored file that tests load and that may have been built from it.
    pub(crate) stale_products: Vec<(RepoPathBuf, RepoPathBuf)>,
    /// The ignored files that tests need on both sides.
    pub(crate) needed: Vec<RepoPathBuf>,
    /// The builds that were detected and do not work.
    pub(crate) dropped_builds: Vec<Problem>,
}

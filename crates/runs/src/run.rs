//! The result of a run, as the user sees it.

use std::time::SystemTime;

use serde::Serialize;
use switchback_events::{Decision, Evidence, FileChange, Finding, Healing, Phase, StateId, Stop, Unchecked, Waiting};
use switchback_hints::Error;
use switchback_state::patch;
use switchback_store::RunEntry;

use crate::{Checkpoint, CheckpointLog, RunOptions};

/// The status and result of a run. It serialises to the JSON that `--json` prints.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Run {
    pub run: String,
    pub status: Status,
    /// Why the search ended.
    pub stop: Option<Stop>,
    #[serde(skip)]
    pub started: SystemTime,
    /// What the run is doing, or last did, in words.
    #[serde(skip)]
    pub phase: String,
    pub command: Vec<String>,
    pub workers: Vec<String>,
    /// The patch, in a form that `git apply` accepts. Empty if there is no patch.
    pub patch: String,
    pub branch: Option<String>,
    /// The paths that the patch changes.
    pub files: Vec<String>,
    /// The tests that the patch turns green.
    pub mended: Vec<String>,
    /// The tests that are still red with the patch, or on the base if there is no patch.
    pub remaining: Vec<RedTest>,
    /// What the judge established.
    pub checked: Vec<String>,
    /// The gates that did not apply, each with the reason.
    pub unchecked: Vec<String>,
    /// The findings that keep the patch from counting as a fix.
    pub findings: Vec<Finding>,
    /// What the judge found worth seeing, with no effect on the status.
    pub noted: Vec<Finding>,
    #[serde(flatten)]
    pub evidence: Evidence,
    /// Where the search looked, most suspect first.
    pub looked: Vec<Place>,
    /// A description of the attempt that came closest without being accepted.
    pub closest: Option<String>,
    pub notes: Vec<String>,
    /// The workers' faults, with each distinct message listed once.
    pub faults: Vec<Error>,
    /// The error that ended the run, if any.
    pub error: Option<Error>,
    pub stats: Stats,
    /// The path of a build's plan. `checkpoints` lists its checkpoints in the order in which they are built.
    pub plan: Option<String>,
    pub checkpoints: Vec<Checkpoint>,
    /// The decision that the run is waiting for, if any. `decisions` lists those already made.
    pub waiting: Option<Waiting>,
    pub decisions: Vec<Decision>,
    /// What `heal` has found.
    pub heal: Option<Healing>,
    #[doc(hidden)]
    #[serde(skip)]
    pub record: RunRecord,
}

/// The data needed to resume a run or to apply its patch. It is internal to switchback.
#[derive(Debug, Clone)]
pub struct RunRecord {
    pub entry: RunEntry,
    /// The run's options. `None` until its first event has been read.
    pub options: Option<RunOptions>,
    pub phase: Phase,
    pub unchecked: Vec<Unchecked>,
    /// The patch, as whole files.
    pub changes: Vec<FileChange>,
    /// The work tree with the patch, as the judge saw it.
    pub judged: Option<StateId>,
    pub checkpoints: CheckpointLog,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Status {
    Fixed,
    Partial,
    NotFixed,
    NothingToFix,
    Running,
    /// The run's process was killed.
    Interrupted,
    /// The run could not continue; see [`Run::error`].
    Error,
    /// The patch mends every test and has [`Run::findings`] that a person must look at, or a build has stopped for
    /// a decision.
    Review,
    /// A build has made its plan, which is all that was asked.
    Planned,
    /// A `heal` made its branch green by reverting all or part of a commit.
    Reverted,
}

#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct RedTest {
    pub test: String,
    pub message: String,
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Place {
    pub path: String,
    pub symbol: String,
    /// How suspect the node is, with 1 for the most suspect node of a state.
    pub score: f64,
    pub why: String,
    pub candidates: usize,
    pub worker_calls: usize,
}

#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Stats {
    pub steps: usize,
    /// Distinct states whose tests really ran.
    pub candidates: usize,
    /// States that were not run, because an earlier run had cached their results.
    pub cached: usize,
    /// Calls to a model, a worker command or an agent. Templates are free, and not counted.
    pub worker_calls: usize,
    /// Calls that were not made, because an earlier run had the reply.
    pub cached_calls: usize,
    pub tokens: u64,
    /// The total cost in US dollars. `None` if a model's price is not known.
    pub cost: Option<f64>,
    pub seconds: f64,
}

impl Run {
    /// The judge's notes on the patch, and then the search's own, one line each.
    pub fn all_notes(&self) -> Vec<String> {
        self.noted.iter().map(Finding::summary_with_evidence).chain(self.notes.iter().cloned()).collect()
    }

    /// The patch as bytes, with every line exactly as it is in the files, whatever their encoding.
    pub fn patch_bytes(&self) -> Vec<u8> {
        patch::bytes(&self.record.changes)
    }

    /// Each file of the patch: its path, its content before if it had any, and its content after.
    pub fn contents(&self) -> impl Iterator<Item = (&str, Option<&[u8]>, &[u8])> {
        self.record
            .changes
            .iter()
            .map(|change| (change.path.as_str(), (!change.created).then_some(&change.before[..]), &change.after[..]))
    }

    /// What the run is doing, or last did. [`Run::phase`] has the same in words.
    pub fn current_phase(&self) -> &Phase {
        &self.record.phase
    }

    /// Whether the run has a patch that nobody has rejected.
    pub fn can_apply(&self) -> bool {
        !self.record.changes.is_empty() && self.status != Status::NotFixed
    }

    pub(crate) fn new(entry: &RunEntry) -> Self {
        Self {
            run: entry.id.clone(),
            status: Status::Running,
            stop: None,
            started: entry.started,
            phase: String::new(),
            command: Vec::new(),
            workers: Vec::new(),
            patch: String::new(),
            branch: None,
            files: Vec::new(),
            mended: Vec::new(),
            remaining: Vec::new(),
            checked: Vec::new(),
            unchecked: Vec::new(),
            findings: Vec::new(),
            noted: Vec::new(),
            evidence: Evidence::default(),
            looked: Vec::new(),
            closest: None,
            notes: Vec::new(),
            faults: Vec::new(),
            error: None,
            stats: Stats { cost: Some(0.0), ..Stats::default() },
            plan: None,
            checkpoints: Vec::new(),
            waiting: None,
            decisions: Vec::new(),
            heal: None,
            record: RunRecord {
                entry: entry.clone(),
                options: None,
                phase: Phase::default(),
                unchecked: Vec::new(),
                changes: Vec::new(),
                judged: None,
                checkpoints: CheckpointLog::default(),
            },
        }
    }
}

impl RedTest {
    #[doc(hidden)]
    pub fn new(test: String, message: String) -> Self {
        Self { test, message }
    }
}

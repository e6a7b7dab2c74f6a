//! A run as its log tells it. Live progress, the result and `show` are all this one fold over the same events.

mod ledger;

use std::time::{Duration, SystemTime};

use serde::Serialize;
use switchback_events::{
    Action, Decision, Error, Event, FileChange, Finding, Healing, RedResult, Remedy, Result, StateId, Stop, Subject,
    Waiting,
};
use switchback_state::{Applied, patch};
use switchback_store::{RunEntry, Store};

use self::ledger::Ledger;
pub use self::ledger::{Checkpoint, Stage};
use crate::Workspace;
use crate::applying::Judged;
use crate::session::RunOptions;

/// Serialises to the JSON that `--json` prints.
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
    /// Text that `git apply` takes. Empty if there is no patch.
    pub patch: String,
    pub branch: Option<String>,
    /// The paths that the patch changes.
    pub files: Vec<String>,
    /// The tests that the patch turns green.
    pub mended: Vec<String>,
    /// The tests that are red with the patch, or without one if there is none.
    pub remaining: Vec<RedTest>,
    /// What the judge established.
    pub checked: Vec<String>,
    /// The gates that did not apply, each with the reason.
    pub unchecked: Vec<String>,
    /// What keeps the patch from being called a fix.
    pub findings: Vec<Finding>,
    /// Where the search looked, most suspect first.
    pub looked: Vec<Place>,
    /// The attempt that came nearest without being accepted.
    pub closest: Option<String>,
    pub notes: Vec<String>,
    /// What went wrong with workers: each kind of fault once.
    pub faults: Vec<Error>,
    /// What ended the run, if it could not go on.
    pub error: Option<Error>,
    pub stats: Stats,
    /// The file of a build's plan, and its checkpoints in the order in which they are built.
    pub plan: Option<String>,
    pub checkpoints: Vec<Checkpoint>,
    /// What a person has to decide, and what people have decided.
    pub waiting: Option<Waiting>,
    pub decisions: Vec<Decision>,
    /// What [`crate::heal`] has found.
    pub heal: Option<Healing>,
    #[serde(skip)]
    pub(crate) changes: Vec<FileChange>,
    /// The work tree with the patch, as the judge saw it.
    #[serde(skip)]
    judged: Option<StateId>,
    /// The work tree that the search started from, and whether this process has yet to measure its own.
    #[serde(skip)]
    start: Option<StateId>,
    #[serde(skip)]
    is_starting: bool,
    #[serde(skip)]
    pub(crate) ledger: Ledger,
    #[serde(skip)]
    pub(crate) orders: Option<RunOptions>,
    #[serde(skip)]
    pub(crate) entry: RunEntry,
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
    /// Its process was killed.
    Interrupted,
    /// It could not go on; see [`Run::error`].
    Error,
    /// The patch mends every test and has [`Run::findings`] that a person must look at, or a build has stopped for
    /// a decision.
    Review,
    /// A build has made its plan, which is all that was asked.
    Planned,
    /// The branch of a `heal` is green because it undoes a commit.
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
    /// 1 for the most suspect node of a state.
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
    /// States that were passed over, because an earlier run had tested them.
    pub cached: usize,
    /// Calls to a model, a worker command or an agent. Templates are free, and not counted.
    pub worker_calls: usize,
    /// Calls that were not made, because an earlier run had the reply.
    pub cached_calls: usize,
    pub tokens: u64,
    /// In US dollars. `None` if a model's price is not known.
    pub cost: Option<f64>,
    pub seconds: f64,
}

impl Run {
    /// The patch with every line as it is in the files, whatever their encoding.
    pub fn patch_bytes(&self) -> Vec<u8> {
        patch::bytes(&self.changes)
    }

    /// Each file of the patch: its path, its content before if it had any, and its content after.
    pub fn contents(&self) -> impl Iterator<Item = (&str, Option<&[u8]>, &[u8])> {
        self.changes.iter().map(|it| (&*it.path, (!it.created).then_some(&it.before[..]), &it.after[..]))
    }

    /// Whether it has a patch that nobody has rejected.
    pub fn can_apply(&self) -> bool {
        !self.changes.is_empty() && self.status != Status::NotFixed
    }

    pub(crate) fn apply(&self, workspace: &Workspace) -> Result<Applied> {
        let given = self.orders.as_ref().map(|orders| &orders.options.command);
        // A build may bring the files by which its test command would be detected.
        let command = given.filter(|command| !command.is_empty() || self.plan.is_none()).unwrap_or(&self.command);
        let cwd = self
            .orders
            .as_ref()
            .map(|orders| &orders.cwd)
            .filter(|cwd| cwd.is_dir() && cwd.starts_with(workspace.root()));
        let mut there = Workspace::open(cwd.unwrap_or(&workspace.project.cwd))?;
        there.backend = workspace.backend;
        let Self { changes, mended, findings, .. } = self;
        Judged { changes, state: self.judged, command, mended, findings }.apply(&there)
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
            changes: Vec::new(),
            judged: None,
            start: None,
            is_starting: true,
            ledger: Ledger::default(),
            orders: None,
            entry: entry.clone(),
        }
    }

    pub(crate) fn read(store: &Store, entry: &RunEntry, steps: bool) -> Result<Self> {
        // Asked first, so that a run which ends meanwhile is not taken for a killed one.
        let mut run = Self::new(entry);
        let alive = store.is_running(entry);
        store.replay(entry, steps, &mut |elapsed, event| run.absorb(elapsed, event))?;
        run.settle(alive);
        Ok(run)
    }

    /// A log that has not ended, and that no process is writing, is of a run that was killed.
    pub(crate) fn settle(&mut self, is_alive: bool) {
        if self.status == Status::Running && !is_alive {
            self.status = Status::Interrupted;
        }
    }

    pub(crate) fn absorb(&mut self, elapsed: Duration, event: Event) {
        self.stats.seconds = elapsed.as_secs_f64();
        let red = |red: Vec<RedResult>| {
            red.into_iter().map(|it| RedTest { test: it.test.to_string(), message: it.message }).collect()
        };
        let is_of_plan = matches!(event, Event::Planned { .. } | Event::Standing { .. } | Event::Blocked { .. });
        match event {
            Event::Started { workers, orders, .. } => {
                self.workers = workers;
                self.orders = serde_json::from_value(orders).ok();
            }
            Event::Resumed { orders } => {
                self.phase.clear();
                self.heal = None;
                self.is_starting = true;
                self.status = Status::Running;
                self.orders = serde_json::from_value(orders).ok();
                self.stop = None;
                self.error = None;
                self.waiting = None;
                self.ledger.blocked = None;
            }
            Event::Planned { path, checkpoints } => {
                self.plan = Some(path);
                self.ledger.planned = checkpoints;
            }
            Event::Solved(solution) => {
                self.remaining.clear();
                self.ledger.solutions.push(solution);
            }
            Event::Standing { checkpoints } => self.ledger.standing = checkpoints,
            Event::Blocked { checkpoint, why, red: tests } => {
                self.ledger.blocked = Some((checkpoint, why));
                self.remaining = red(tests);
            }
            Event::Waiting(waiting) => self.waiting = Some(waiting),
            Event::Decided(decision) => {
                if decision.about == Subject::Patch {
                    self.status = if decision.approved { Status::Fixed } else { Status::NotFixed };
                }
                self.waiting = None;
                self.decisions.push(decision);
            }
            Event::Healed(healing) => self.heal = Some(healing),
            Event::Applied { .. } => {}
            Event::Phase { text } => self.phase = text,
            Event::Baseline { state, command, red: tests, .. } => {
                // A build judges its own checkpoints again.
                if self.is_starting && self.plan.is_none() && self.start.replace(state) != Some(state) {
                    self.forget_patch();
                }
                self.is_starting = false;
                self.command = command;
                self.remaining = red(tests);
            }
            Event::Suspects { nodes, .. } => {
                for looked in nodes {
                    let place = self.place(&looked.node);
                    if place.why.is_empty() {
                        place.score = looked.score;
                        place.why = looked.why;
                    }
                }
            }
            Event::Called { node, tokens, cost, fault, cached, .. } => {
                self.place(&node).worker_calls += 1;
                *if cached { &mut self.stats.cached_calls } else { &mut self.stats.worker_calls } += 1;
                self.stats.tokens += tokens;
                self.stats.cost = self.stats.cost.zip(cost).map(|(before, more)| before + more);
                self.faults
                    .extend(fault.filter(|fault| self.faults.iter().all(|known| known.message != fault.message)));
            }
            Event::Tested { node, cached, .. } => {
                self.place(&node).candidates += 1;
                *if cached { &mut self.stats.cached } else { &mut self.stats.candidates } += 1;
            }
            Event::Step { action, .. } => {
                self.stats.steps += 1;
                match (action, self.phase.starts_with("judging")) {
                    (Action::Rewrite { node, .. }, false) => self.phase = format!("trying edits of {node}"),
                    (Action::Submit { .. }, true) => self.phase = "trying edits".into(),
                    _ => {}
                }
            }
            Event::Closest { text, .. } => self.closest = Some(text),
            Event::Best(best) => {
                let is_for_review = self.plan.is_none() && best.remaining.is_empty() && !best.findings.is_empty();
                self.waiting = is_for_review.then(|| Waiting::new(Subject::Patch, best.state.0, "the patch".into()));
                self.judged = Some(best.state);
                self.findings = best.findings;
                self.unchecked = best.unchecked;
                self.patch = patch::text(&best.files);
                self.files = best.files.iter().map(|file| file.path.clone()).collect();
                self.mended = best.mended.iter().map(ToString::to_string).collect();
                self.remaining = red(best.remaining);
                self.checked = best.checked;
                self.changes = best.files;
            }
            Event::Note { text } => {
                if !self.notes.contains(&text) {
                    self.notes.push(text);
                }
            }
            Event::Finished { stop, branch } => {
                let is_whole = if self.plan.is_some() { stop == Stop::Fixed } else { self.remaining.is_empty() };
                self.status = match (self.changes.is_empty() && self.ledger.standing.is_empty(), is_whole) {
                    _ if stop == Stop::Waiting => Status::Review,
                    _ if stop == Stop::Planned => Status::Planned,
                    _ if self.heal.as_ref().is_some_and(|it| it.remedy.is_some_and(Remedy::is_revert)) => {
                        Status::Reverted
                    }
                    (true, _) if stop == Stop::NothingToFix => Status::NothingToFix,
                    (true, _) => Status::NotFixed,
                    (false, true) if !self.findings.is_empty() => Status::Review,
                    (false, true) => Status::Fixed,
                    (false, false) => Status::Partial,
                };
                self.stop = Some(stop);
                self.branch = branch.or(self.branch.take());
                self.closest.take_if(|_| self.status == Status::Fixed);
            }
            Event::Failed { error } => {
                self.status = Status::Error;
                self.error = Some(error);
            }
        }
        if is_of_plan {
            self.checkpoints = self.ledger.checkpoints();
        }
    }

    /// What the judge said of a patch holds only for the tree that it was judged on.
    fn forget_patch(&mut self) {
        self.judged = None;
        self.branch = None;
        self.closest = None;
        self.patch.clear();
        self.changes.clear();
        self.files.clear();
        self.mended.clear();
        self.findings.clear();
        self.checked.clear();
        self.unchecked.clear();
    }

    fn place(&mut self, node: &switchback_events::NodeId) -> &mut Place {
        let index =
            self.looked.iter().position(|it| it.path == node.path && it.symbol == node.symbol).unwrap_or_else(|| {
                let path = node.path.clone();
                let symbol = node.symbol.clone();
                self.looked.push(Place {
                    path,
                    symbol,
                    score: 0.0,
                    why: String::new(),
                    candidates: 0,
                    worker_calls: 0,
                });
                self.looked.len() - 1
            });
        &mut self.looked[index]
    }
}

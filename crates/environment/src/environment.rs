//! Holds the state of one run and validates its actions. The submodules carry the actions out.

mod asking;
mod judging;
mod observe;
mod trying;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use switchback_cancel::Cancel;
use switchback_events::{AcceptedState, Action, Digest, Edit, Event, NodeId, Origin, ProposalId, RepoPathBuf, StateId};
use switchback_hints::{Error, Result};
use switchback_judge::Judge;
use switchback_languages::{NodeKind, Source};
use switchback_perception::{CodeIndex, FoundNode};
use switchback_runners::ResultCache;
use switchback_sandbox::Sandbox;
use switchback_state::{FileContents, State};
use switchback_workers::{Explorer, Hypothesis, Lookup, Proposal, Worker};

use self::trying::PendingProposal;
use crate::analysis::StateAnalysis;
use crate::screen::Screener;
use crate::{
    Assignment, Candidate, Env, Outcome, Reward, StateExplorer, StateObservation, StateTree, Step, WorkerCalls,
};

/// The largest node that is sent to a metered worker, in bytes.
const LARGEST_NODE: usize = 48 << 10;

#[derive(Clone, Copy)]
pub struct EnvironmentParts<'a> {
    pub judge: &'a Judge<'a>,
    pub index: &'a CodeIndex,
    /// The workers, cheapest first.
    pub workers: &'a [Box<dyn Worker>],
    pub worker_calls: &'a WorkerCalls<'a>,
    /// The sandbox in which agents work, if any worker is an agent.
    pub agent_sandbox: Option<&'a Sandbox>,
    /// What the user said about the bug.
    pub text: &'a str,
    /// The checkpoint to build, if this search is part of a build. `text` then describes it, rather than a bug.
    pub assignment: Option<&'a Assignment>,
    /// Hidden tests, if any. A submitted state is then judged with them.
    pub hidden_tests: Option<HiddenTests<'a>>,
    /// Further tests that were written for the issue, if any.
    pub other_tests: Option<&'a dyn OtherTests>,
    /// The size limit for the context in a worker's request, in bytes. `None` goes by each worker's window.
    pub context_bytes: Option<usize>,
    /// How long measuring one state's coverage may take.
    pub coverage_time: Duration,
}

/// Tests that are kept out of every state, so that neither a policy nor the code that it writes can read them.
#[derive(Clone, Copy)]
pub struct HiddenTests<'a> {
    pub files: &'a FileContents,
    /// A judge whose baseline includes `files`.
    pub judge: &'a Judge<'a>,
}

/// Tests that may be wrong, so that they only choose among the fixes that the judge accepts.
pub trait OtherTests: Sync {
    fn run(&self, fix: &State, cancel: &Cancel) -> Result<OtherResults>;
}

#[derive(Clone, Default)]
pub struct OtherResults {
    pub passed: usize,
    /// For each of the rest, a line that says how it fails, and then its code.
    pub failures: Vec<String>,
}

/// The decision process of one run.
pub struct Environment<'a> {
    parts: EnvironmentParts<'a>,
    index: &'a CodeIndex,
    screen: Arc<Screener<'a>>,
    /// A cache of quick-run results, shared with earlier runs.
    screening_cache: Arc<ResultCache>,
    /// Whether this is a fork. Forks do not add to `screening_cache`, since there can be any number of them.
    is_fork: bool,
    tree: Mutex<Explored>,
}

/// What the actions so far have found.
#[derive(Clone, Default)]
struct Explored {
    /// The states that the policy can go to. A template's state is not kept if it was no better than its parent.
    states: StateTree<KnownState>,
    /// Every state that has been tested, kept or not.
    tested: HashSet<StateId>,
    /// The first state that a metered worker produced for each `trying::shape`.
    shapes: HashMap<Digest, StateId>,
    analyses: BTreeMap<StateId, Arc<StateAnalysis>>,
    candidates: HashMap<StateId, Arc<[Candidate]>>,
    pending: BTreeMap<ProposalId, PendingProposal>,
    /// Why the judge has not accepted each state that it has seen.
    refusals: HashMap<StateId, Refusal>,
    samples: HashMap<(StateId, NodeId, String), u32>,
    plans: HashMap<Digest, Hypothesis>,
    /// The states that seem to be complete fixes, and that the judge has not objected to so far.
    whole: Vec<State>,
    /// How the other tests went, in each state that they have run on.
    other_results: HashMap<StateId, OtherResults>,
    /// The generated files that a worker has tried to edit, and that the user has been told of.
    generated: HashSet<RepoPathBuf>,
    /// The states that a template has made.
    guesses: HashSet<StateId>,
    /// The best accepted fix, as it was logged.
    fix: Option<AcceptedState>,
    best_rank: judging::Rank,
    /// How many tests the best unaccepted state mends.
    most_mended_unaccepted: Option<usize>,
}

#[derive(Clone)]
struct KnownState {
    /// The node that was edited last. `story` describes the edit, and `mended` counts the tests that it seemed to mend.
    node: Option<NodeId>,
    story: String,
    mended: usize,
}

#[derive(Clone)]
struct Refusal {
    /// The judge's findings, as a worker is told them.
    text: String,
    /// Whether every test passes all the same.
    is_green: bool,
}

/// An action's outcome, or why it is not legal.
type Legal<T> = std::result::Result<T, String>;

impl<'a> Environment<'a> {
    pub fn new(parts: EnvironmentParts<'a>) -> Self {
        let Judge { suite, baseline, .. } = parts.judge;
        let base = KnownState { node: None, story: "no change".into(), mended: 0 };
        let spent = || parts.assignment.into_iter().flat_map(|assignment| &assignment.spent);
        let tested = spent().chain([&baseline.state]).map(State::id).collect();
        let mut states = StateTree::default();
        states.add(baseline.state.clone(), base);
        let shapes = spent().map(|state| (trying::shape(state), state.id())).collect();
        Self {
            screen: Screener::new(parts.judge).into(),
            screening_cache: suite.results(Digest::of([&b"findings"[..], &baseline.digest().bytes()])).into(),
            is_fork: false,
            index: parts.index,
            parts,
            tree: Mutex::new(Explored { states, tested, shapes, ..Explored::default() }),
        }
    }

    /// A copy of the environment that can be stepped without affecting this one.
    pub fn fork(&self) -> Self {
        Self {
            screen: self.screen.clone(),
            screening_cache: self.screening_cache.clone(),
            is_fork: true,
            tree: self.tree.lock().clone().into(),
            ..*self
        }
    }

    pub fn current(&self) -> Option<State> {
        self.tree.lock().states.current().map(|(state, _)| state.clone())
    }

    /// A state that the policy can go to, and how many tests it seemed to mend.
    pub fn state(&self, state: StateId) -> Option<(State, usize)> {
        self.known(state).ok().map(|(state, known)| (state, known.mended))
    }

    /// The node, the label and the size of a proposal that has yet to be applied.
    pub fn proposal(&self, proposal: ProposalId) -> Option<(NodeId, String, f64)> {
        self.tree
            .lock()
            .pending
            .get(&proposal)
            .map(|pending| (pending.node.id(), pending.proposal.label.clone(), pending.proposal.size))
    }

    /// Registers edits that came from outside, not from a worker, as a proposal. `None` if the first edit is not to a
    /// text file.
    pub fn propose(&self, state: StateId, edits: Vec<Edit>) -> Option<ProposalId> {
        let file = NodeId { path: edits.first()?.path.clone(), symbol: Source::FILE.into(), nth: 0 };
        match self.offer(
            state,
            &self.locate(state, &file).ok()?.1,
            (vec![Proposal { edits, label: "edited".into(), size: 0.0 }], Origin::default()),
            None,
        ) {
            Outcome::Offers(offers) => Some(offers.first()?.proposal),
            _ => None,
        }
    }

    /// Carries out a look-up in a state, as for a worker. It costs one step.
    pub fn look_up(&self, state: &State, lookup: &Lookup, cancel: &Cancel) -> (Outcome, Reward) {
        let judge = self.parts.judge;
        let analysis = self.tree.lock().analyses.get(&state.id()).cloned();
        let explorer = StateExplorer::new(self.index, state, judge.test_layout).with_judge(judge, analysis.as_deref());
        let result = explorer.look(lookup, usize::MAX, cancel);
        let outcome = if cancel.is_cancelled() { Outcome::Cancelled } else { Outcome::Source(result) };
        let reward = Reward::new(&outcome, 0.0);
        (outcome, reward)
    }

    fn log(&self, event: Event) -> Result<()> {
        (self.parts.worker_calls.log)(event)
    }

    fn known(&self, state: StateId) -> Legal<(State, KnownState)> {
        self.tree.lock().states.get(state).cloned().ok_or(format!("there is no state {}", state.0))
    }

    fn locate(&self, state: StateId, node: &NodeId) -> Legal<(Arc<StateAnalysis>, FoundNode)> {
        let analysis = self
            .tree
            .lock()
            .analyses
            .get(&state)
            .cloned()
            .ok_or(format!("the state {} has not been gone to", state.0))?;
        let found = self.index.find(&analysis.state, node).ok_or(format!("there is no node {node}"))?;
        Ok((analysis, found))
    }

    fn worker(&self, name: &str) -> Option<&dyn Worker> {
        self.parts.workers.iter().map(|worker| &**worker).find(|worker| worker.name() == name)
    }

    /// Whether `worker` may be asked about a node. A node that is not UTF-8 is never sent as text, since guessing its
    /// encoding could corrupt the file; templates work on bytes, so they can take it.
    fn can_take(&self, worker: &dyn Worker, found: &FoundNode) -> bool {
        let fits = if worker.is_metered() {
            worker.is_agent() || found.source.text(found.node()).is_some_and(|text| text.len() <= LARGEST_NODE)
        } else {
            found.node().kind != NodeKind::Region
        };
        // Templates cannot write a feature. If a metered worker is there to write it, they only fix files that have
        // changed.
        let is_idle = || {
            let start = &self.parts.judge.baseline.state;
            let path = &found.source.path;
            self.parts.workers.iter().any(|worker| worker.is_metered())
                && start.read(path).as_ref() == Some(&found.source.bytes)
        };
        let fits = fits && (worker.is_metered() || self.parts.assignment.is_none() || !is_idle());
        fits && self.parts.judge.test_layout.is_editable(&found.source.path, found.node())
    }

    /// Validates and carries out an action. Returns the outcome, and the share of the red tests that the judge has
    /// accepted as mended.
    fn act(&self, action: &Action, cancel: &Cancel) -> Legal<Result<(Outcome, f64)>> {
        let ids = |found: Vec<FoundNode>| Ok(Outcome::Nodes(found.iter().map(FoundNode::id).collect()));
        let outcome = match action {
            Action::Inspect { state, node } => {
                let (_, found) = self.locate(*state, node)?;
                Ok(Outcome::Source(
                    String::from_utf8_lossy(&found.source.bytes[found.node().range.clone()]).into_owned(),
                ))
            }
            Action::Definitions { state, node } => {
                self.locate(*state, node).map(|(at, found)| ids(self.index.uses(&at.state, &found)))?
            }
            Action::References { state, node } => {
                self.locate(*state, node).map(|(at, found)| ids(self.index.users(&at.state, &found)))?
            }
            Action::Widen { state, node } => {
                self.locate(*state, node).map(|(at, found)| Ok(self.widen(&at, &found)))?
            }
            Action::Diagnose { state, node, worker, sample } => {
                self.ask((*state, node, worker, *sample), None, None, cancel)?
            }
            Action::Rewrite { state, node, worker, intent, sample, plan } => {
                self.ask((*state, node, worker, *sample), Some(*intent), *plan, cancel)?
            }
            Action::Rename { state, node, name } => {
                let (analysis, found) = self.locate(*state, node)?;
                Ok(match self.index.rename(&analysis.state, &found, name) {
                    Ok(answer) => {
                        let label = format!("renamed to `{name}` by {}", answer.by);
                        let origin = Origin { worker: answer.by, ..Origin::default() };
                        self.offer(
                            *state,
                            &found,
                            (vec![Proposal { edits: answer.value, label, size: 0.0 }], origin),
                            None,
                        )
                    }
                    Err(error) => Outcome::Invalid(Error::from(error).to_string()),
                })
            }
            Action::Apply { proposal } => {
                let pending =
                    self.tree.lock().pending.remove(proposal).ok_or(format!("there is no proposal {}", proposal.0))?;
                let (analysis, _) = self.locate(pending.parent, &pending.node.id())?;
                self.apply(*proposal, pending, &analysis, cancel)
            }
            Action::Merge { state, other } => {
                let (ours, _) = self.known(*state)?;
                let (theirs, known) = self.known(*other)?;
                self.merge(&ours, &theirs, known.node.as_ref(), cancel)
            }
            Action::Run { state } => self.go(&self.known(*state)?.0, true, cancel),
            Action::Goto { state } => self.go(&self.known(*state)?.0, false, cancel),
            Action::Submit { state } => {
                let (state, known) = self.known(*state)?;
                return Ok(self.submit(&state, &known, cancel));
            }
            Action::Finish { .. } => {
                let fix = self.tree.lock().fix.clone().ok_or("no fix has been accepted")?;
                self.finish(&self.known(fix.from.unwrap_or(fix.state))?.0, cancel)
            }
        };
        Ok(outcome.map(|outcome| (outcome, 0.0)))
    }

    fn go(&self, state: &State, afresh: bool, cancel: &Cancel) -> Result<Outcome> {
        let known = self.tree.lock().analyses.get(&state.id()).filter(|_| !afresh).cloned();
        let analysis = match known {
            Some(analysis) => analysis,
            None => {
                let Some(analysis) = self.analyze(state, cancel)? else { return Ok(Outcome::Cancelled) };
                self.report_on(&analysis)?;
                Arc::new(analysis)
            }
        };
        let candidates = self.candidates(&analysis).into();
        let mut tree = self.tree.lock();
        tree.analyses.insert(state.id(), analysis);
        tree.candidates.insert(state.id(), candidates);
        tree.states.go_to(state.id());
        Ok(Outcome::Arrived)
    }

    /// Runs a state's tests and ranks its suspects. `None` if cancelled.
    fn analyze(&self, state: &State, cancel: &Cancel) -> Result<Option<StateAnalysis>> {
        let EnvironmentParts { judge, text, coverage_time, assignment, .. } = self.parts;
        let start = &judge.baseline.state;
        let refusal = self.tree.lock().refusals.get(&state.id()).cloned();
        let analysis = match &refusal {
            Some(Refusal { is_green: true, .. }) => Some(StateAnalysis::new(state)),
            _ => StateAnalysis::study(judge, self.index, state, text, coverage_time, cancel)?,
        };
        Ok(analysis.map(|mut analysis| {
            if refusal.is_some() && analysis.red.is_empty() {
                analysis.suspect_edited_nodes(self.index, start);
            } else if let Some(assignment) = assignment {
                assignment.suspect_planned_files(&mut analysis, self.index, start);
            }
            analysis
        }))
    }

    fn came_close(&self, state: StateId, mended: usize, text: String, breaks_tests: bool) -> Result<()> {
        let mut tree = self.tree.lock();
        if tree.most_mended_unaccepted.is_some_and(|most| most >= mended) {
            return Ok(());
        }
        tree.most_mended_unaccepted = Some(mended);
        self.log(Event::Closest { state, text, breaks_tests })
    }
}

impl Env for Environment<'_> {
    fn base(&self) -> StateId {
        self.parts.judge.baseline.state.id()
    }

    fn observe(&self, state: StateId) -> Result<StateObservation> {
        let analysis = self.tree.lock().analyses.get(&state).cloned();
        analysis
            .map(|analysis| self.observation(&analysis))
            .ok_or_else(|| Error::new("that state has not been gone to"))
    }

    fn step(&self, action: &Action, cancel: &Cancel) -> Result<Step> {
        if let Action::Apply { proposal } = action
            && let Some(miss) =
                self.parts.worker_calls.resume_cache.and_then(|resume_cache| resume_cache.miss(*proposal))
            && self.tree.lock().pending.remove(proposal).is_some()
        {
            let outcome = Outcome::Failed(miss);
            return Ok(Step { action: action.clone(), reward: Reward::new(&outcome, 0.0), outcome });
        }
        let (outcome, verdict) = if cancel.is_cancelled() {
            (Outcome::Cancelled, 0.0)
        } else {
            self.act(action, cancel).unwrap_or_else(|why| Ok((Outcome::Illegal(why), 0.0)))?
        };
        let reward = Reward::new(&outcome, verdict);
        // A replay has no state to observe, so the candidates of an observation are recorded with the step.
        let record = match (action, &outcome) {
            (Action::Goto { state } | Action::Run { state }, Outcome::Arrived) => {
                serde_json::json!(Outcome::Candidates(self.tree.lock().candidates[state].to_vec()))
            }
            _ => serde_json::json!(outcome),
        };
        self.log(Event::Step { action: action.clone(), outcome: outcome.describe(), reward: reward.total(), record })?;
        Ok(Step { action: action.clone(), outcome, reward })
    }

    fn is_metered(&self, action: &Action) -> bool {
        matches!(action, Action::Rewrite { worker, .. } | Action::Diagnose { worker, .. } if self.worker(worker).is_some_and(Worker::is_metered))
    }
}

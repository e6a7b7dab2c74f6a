mod observe;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use switchback_events::{
    Action, Cancel, Digest, Edit, Error, Event, Intent, NodeId, ProposalId, Result, StateId, lock, text,
};
use switchback_judge::{Judge, Verdict};
use switchback_perception::{Found, Index};
use switchback_runners::{Allowance, Results};
use switchback_state::State;
use switchback_syntax::{Kind, Source};
use switchback_workers::{Proposal, Reply, Worker};

use crate::batch::Batch;
use crate::request::Brief;
use crate::screen::{Candidate, Finding, Screen};
use crate::situation::Situation;
use crate::{Env, Observation, Offer, Outcome, Step};

/// The time that a template's candidate first gets for each test, beyond several times what the base took.
const FIRST_HURRY: Allowance = Allowance { cpu: Duration::from_millis(40), wall: Duration::from_secs(2) };
/// The most symbols that a worker may ask to see for one node.
const MOST_ASKED: usize = 3;
/// The largest node that is sent to a metered worker, in bytes.
const LARGEST_NODE: usize = 48 << 10;

pub struct Setup<'a> {
    pub judge: &'a Judge<'a>,
    pub index: &'a Index,
    pub workers: &'a [Box<dyn Worker>],
    /// What the user said about the bug.
    pub text: &'a str,
    /// For the context of a worker's request, in bytes.
    pub context_bytes: usize,
    pub seed: u64,
    /// How long measuring one state's coverage may take.
    pub coverage_time: Duration,
    pub log: &'a (dyn Fn(Event) -> Result<()> + Sync),
}

/// The decision process of one run.
pub struct Environment<'a> {
    setup: Setup<'a>,
    index: &'a Index,
    screen: Screen<'a>,
    /// Why candidates were no better than their parents, in this run and in earlier ones.
    failures: Results,
    tree: Mutex<Tree>,
}

/// What the actions so far have found.
#[derive(Default)]
struct Tree {
    current: Option<StateId>,
    /// Every state that has been tested. Those that were no better are not kept, and cannot be gone to.
    states: HashMap<StateId, Option<Known>>,
    situations: BTreeMap<StateId, Arc<Situation>>,
    pending: BTreeMap<ProposalId, Pending>,
    asked: HashMap<(StateId, NodeId), Vec<String>>,
    samples: HashMap<(StateId, NodeId, String), u32>,
    /// How many tests the best accepted state mends, and the closest that was not accepted.
    best: usize,
    closest: Option<usize>,
}

#[derive(Clone)]
struct Known {
    state: State,
    /// The edit that made it, in words, and how many tests it seemed to mend.
    story: String,
    mended: usize,
}

struct Pending {
    parent: StateId,
    node: Found,
    proposal: Proposal,
    hurry: Option<Allowance>,
    is_retry: bool,
    /// The other proposals for its node, if they can be compiled together.
    batch: Option<Arc<Batch>>,
}

/// An action's outcome, or why it is not legal.
type Checked<T> = std::result::Result<T, String>;

impl<'a> Environment<'a> {
    pub fn new(setup: Setup<'a>) -> Self {
        let state = setup.judge.suite.base().clone();
        let states = HashMap::from([(state.id(), Some(Known { state, story: "no change".into(), mended: 0 }))]);
        Self {
            screen: Screen::new(setup.judge),
            failures: setup.judge.suite.results(setup.judge.baseline.digest()),
            index: setup.index,
            setup,
            tree: Mutex::new(Tree { states, ..Tree::default() }),
        }
    }

    fn known(&self, state: StateId) -> Checked<Known> {
        lock(&self.tree).states.get(&state).cloned().flatten().ok_or(format!("there is no state {}", state.0))
    }

    fn locate(&self, state: StateId, node: &NodeId) -> Checked<(Arc<Situation>, Found)> {
        let situation = lock(&self.tree)
            .situations
            .get(&state)
            .cloned()
            .ok_or(format!("the state {} has not been gone to", state.0))?;
        let found = self.index.find(&situation.state, node).ok_or(format!("there is no node {node}"))?;
        Ok((situation, found))
    }

    fn worker(&self, name: &str) -> Option<&dyn Worker> {
        self.setup.workers.iter().map(|worker| &**worker).find(|worker| worker.name() == name)
    }

    /// Guessing an encoding could corrupt the file, so only templates, which work on bytes, get such a node.
    fn can_take(worker: &dyn Worker, found: &Found) -> bool {
        match worker.is_metered() {
            true => found.source.text(found.node()).is_some_and(|text| text.len() <= LARGEST_NODE),
            false => found.node().kind != Kind::Region,
        }
    }

    /// The outcome, and the share of the red tests that it mended.
    fn act(&self, action: &Action, cancel: &Cancel) -> Checked<Result<(Outcome, f64)>> {
        let ids = |found: Vec<Found>| Ok(Outcome::Nodes(found.iter().map(Found::id).collect()));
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
            Action::Rewrite { state, node, worker, intent, sample } => {
                let (situation, found) = self.locate(*state, node)?;
                let worker = self.worker(worker).ok_or(format!("there is no worker `{worker}`"))?;
                if !self.setup.judge.guard.is_editable(&node.path, found.node()) || !Self::can_take(worker, &found) {
                    return Err(format!("{} may not rewrite {node}", worker.name()));
                }
                self.rewrite(&situation, &found, worker, *intent, *sample, cancel)
            }
            Action::Rename { state, node, name } => {
                let (situation, found) = self.locate(*state, node)?;
                Ok(match self.index.rename(&situation.state, &found, name) {
                    Ok(answer) => {
                        let label = format!("renamed to `{name}` by {}", answer.by);
                        self.offer(*state, &found, vec![Proposal { edits: answer.value, label, size: 0.0 }], None)
                    }
                    Err(error) => Outcome::Invalid(error.to_string()),
                })
            }
            Action::Apply { proposal } => {
                let pending =
                    lock(&self.tree).pending.remove(proposal).ok_or(format!("there is no proposal {}", proposal.0))?;
                let (situation, _) = self.locate(pending.parent, &pending.node.id())?;
                return Ok(self.apply(*proposal, pending, &situation, cancel));
            }
            Action::Run { state } => self.go(&self.known(*state)?.state, true, cancel),
            Action::Goto { state } => self.go(&self.known(*state)?.state, false, cancel),
            Action::Submit { state } => self.submit(&self.known(*state)?, cancel),
        };
        Ok(outcome.map(|outcome| (outcome, 0.0)))
    }

    fn go(&self, state: &State, afresh: bool, cancel: &Cancel) -> Result<Outcome> {
        let known = lock(&self.tree).situations.get(&state.id()).filter(|_| !afresh).cloned();
        let situation = match known {
            Some(situation) => situation,
            None => {
                let Setup { judge, text, coverage_time, .. } = self.setup;
                let Some(situation) = Situation::study(judge, self.index, state, text, coverage_time, cancel)? else {
                    return Ok(Outcome::Cancelled);
                };
                self.report_on(&situation)?;
                Arc::new(situation)
            }
        };
        let mut tree = lock(&self.tree);
        tree.situations.insert(state.id(), situation.clone());
        tree.current = Some(state.id());
        drop(tree);
        Ok(Outcome::Moved(Box::new(self.observation(&situation))))
    }

    fn rewrite(
        &self,
        situation: &Situation,
        node: &Found,
        worker: &dyn Worker,
        intent: Intent,
        sample: u32,
        cancel: &Cancel,
    ) -> Result<Outcome> {
        let (parent, id) = (situation.state.id(), node.id());
        let asked = {
            let mut tree = lock(&self.tree);
            *tree.samples.entry((parent, id.clone(), worker.name().to_owned())).or_default() += 1;
            tree.asked.get(&(parent, id.clone())).cloned().unwrap_or_default()
        };
        let seed = Digest::of([self.setup.seed.to_string(), id.to_string(), sample.to_string()]).number();
        if worker.is_metered() {
            (self.setup.log)(Event::Phase { text: format!("asking {} about {id}", worker.name()) })?;
        }
        let Setup { index, text, context_bytes: budget, .. } = self.setup;
        let answer =
            Brief { index, situation, node, intent, text, budget, asked: &asked, sample, seed }.put_to(worker, cancel);
        if worker.is_metered() {
            let fault =
                if let Reply::Fault(error) | Reply::Fatal(error) = &answer.reply { Some(error.clone()) } else { None };
            (self.setup.log)(Event::Called {
                worker: worker.name().into(),
                node: id.clone(),
                tokens: answer.tokens,
                cost: answer.cost,
                fault,
            })?;
        }
        Ok(match answer.reply {
            Reply::Fatal(error) => Outcome::Broken(error),
            Reply::Ask(symbol) if asked.len() < MOST_ASKED && !asked.contains(&symbol) => {
                lock(&self.tree).asked.entry((parent, id)).or_default().push(symbol);
                Outcome::Asked
            }
            Reply::Ask(_) | Reply::Fault(_) => Outcome::Offers(Vec::new()),
            Reply::Proposals(proposals) => {
                self.offer(parent, node, proposals, (!worker.is_metered()).then_some(FIRST_HURRY))
            }
        })
    }

    fn offer(&self, parent: StateId, node: &Found, proposals: Vec<Proposal>, hurry: Option<Allowance>) -> Outcome {
        let compiles = self.setup.judge.suite.runner().compiles();
        let batch = (compiles && hurry.is_some()).then(|| Arc::new(Batch::new(&proposals)));
        let (mut tree, id) = (lock(&self.tree), node.id());
        let offer = |proposal: Proposal| {
            let size = proposal.size + jitter(self.setup.seed, &proposal.edits);
            let offer = Offer { proposal: name(parent, &id, &proposal.edits), size };
            let pending =
                Pending { parent, node: node.clone(), proposal, hurry, is_retry: false, batch: batch.clone() };
            tree.pending.insert(offer.proposal, pending);
            offer
        };
        Outcome::Offers(proposals.into_iter().map(offer).collect())
    }

    /// The new state, if the edits parse, may be made, and lead somewhere new.
    fn fork(&self, pending: &Pending, parent: &State) -> Checked<State> {
        let edits = &pending.proposal.edits;
        let state = parent.edit(edits).map_err(|unwritable| unwritable.to_string())?;
        for path in edits.iter().map(|edit| edit.path.as_str()).collect::<BTreeSet<_>>() {
            let own: Vec<_> = edits.iter().filter(|edit| edit.path == path).cloned().collect();
            let source = self
                .index
                .source(parent, path)
                .or_else(|| Source::parse(path, [].into()).filter(|_| parent.read(path).is_none()).map(Arc::new));
            if source.is_some_and(|source| !source.parses_after(&own)) {
                return Err(format!("{path} would not parse"));
            }
        }
        // Templates stay inside nodes that may be edited, so they are spared this second parse until they are judged.
        if let Some(objection) = pending.hurry.is_none().then(|| self.setup.judge.objection(&state)).flatten() {
            return Err(objection);
        }
        // A server answers sooner than a cold run does, but not sooner than a fork or a batch.
        let is_slow = pending.hurry.is_none() || pending.node.source.language.name == "go";
        if let Some(objection) =
            self.index.servers.as_ref().filter(|_| is_slow).and_then(|it| it.objection(parent, &state))
        {
            return Err(objection);
        }
        let mut tree = lock(&self.tree);
        if tree.states.contains_key(&state.id()) && !pending.is_retry {
            return Err(SEEN.into());
        }
        tree.states.entry(state.id()).or_default();
        Ok(state)
    }

    fn apply(&self, id: ProposalId, pending: Pending, parent: &Situation, cancel: &Cancel) -> Result<(Outcome, f64)> {
        let Pending { node, proposal, hurry, .. } = &pending;
        let story = format!("{}, {}", node.id(), proposal.label);
        let state = match self.fork(&pending, &parent.state) {
            Ok(state) => state,
            Err(why) => {
                if hurry.is_none() && why != SEEN {
                    self.came_close(parent.state.id(), 0, format!("{story}: it was not run, because {why}"))?;
                }
                return Ok((Outcome::Invalid(why), 0.0));
            }
        };
        let candidate = Candidate { parent, node, state: &state, hurry: *hurry };
        let batch = pending.batch.as_ref().filter(|_| !pending.is_retry);
        let key = Digest::of([parent.state.id(), state.id()].map(|id| id.0.bytes()));
        let recalled = self.failures.recall(key).map(Finding::NoBetter);
        let cached = recalled.is_some();
        let together =
            |batch: &Arc<Batch>| batch.rule_out(self.setup.judge, &candidate, &proposal.edits, cancel).transpose();
        let finding = recalled
            .map(Ok)
            .or_else(|| batch.and_then(together))
            .unwrap_or_else(|| self.screen.look(&candidate, cancel))?;
        if let (Finding::NoBetter(why), false, true) = (&finding, cached, !self.setup.judge.baseline.is_noisy) {
            self.failures.remember(key, why);
        }
        let mended = if let Finding::Better(advance) = &finding { advance.mended } else { parent.mended };
        if !pending.is_retry && !matches!(finding, Finding::Cancelled) {
            let (label, edits) = (proposal.label.clone(), proposal.edits.clone());
            (self.setup.log)(Event::Tested {
                state: state.id(),
                parent: pending.parent,
                node: node.id(),
                label,
                edits,
                mended,
                cached,
            })?;
        }
        let outcome = match finding {
            Finding::Cancelled => Outcome::Cancelled,
            Finding::NoBetter(why) => {
                self.came_close(state.id(), 0, format!("{story}: {why}"))?;
                Outcome::Failed(why)
            }
            Finding::Harmful { gained, why } => {
                self.came_close(
                    state.id(),
                    parent.mended + gained,
                    format!("{story}: it mends {}, but {why}", text::count(gained, "test")),
                )?;
                Outcome::Failed(why)
            }
            Finding::Slow { promising } => {
                // Eight times as long, twice, and then, if it shows promise, as long as the judge would wait.
                let longer =
                    hurry.map(|it| Allowance { cpu: it.cpu * 8, wall: it.wall * 2 }).filter(|it| it.cpu.as_secs() < 3);
                if longer.is_none() && !promising {
                    return Ok((Outcome::Failed("a test does not end".into()), 0.0));
                }
                lock(&self.tree).pending.insert(id, Pending { hurry: longer, is_retry: true, ..pending });
                Outcome::Slow { retry: id, promising }
            }
            Finding::Better(advance) => {
                if advance.remaining == 0 {
                    self.came_close(
                        state.id(),
                        mended,
                        format!("{story}: the red tests pass, but the run ended before it was judged"),
                    )?;
                }
                lock(&self.tree).states.insert(state.id(), Some(Known { state, story, mended }));
                let gain = (mended - parent.mended) as f64 / (mended + advance.remaining).max(1) as f64;
                return Ok((Outcome::Advanced(advance), gain));
            }
        };
        Ok((outcome, 0.0))
    }

    fn submit(&self, known: &Known, cancel: &Cancel) -> Result<Outcome> {
        Ok(match self.setup.judge.verdict(&known.state, cancel)? {
            Verdict::Undecided => Outcome::Cancelled,
            Verdict::Rejected(why) => {
                lock(&self.tree).closest.take_if(|closest| *closest <= known.mended);
                self.came_close(
                    known.state.id(),
                    known.mended,
                    format!("{}: the judge rejected it, because {why}", known.story),
                )?;
                Outcome::Rejected(why)
            }
            // It is the answer only if nothing better turns up, so the search goes on.
            Verdict::Review(best) => {
                let why = text::some(best.findings.iter().map(|it| &it.message));
                let mut tree = lock(&self.tree);
                if best.remaining.is_empty() && tree.best < FOR_REVIEW {
                    tree.best = FOR_REVIEW;
                    (self.setup.log)(Event::Best(best))?;
                }
                Outcome::Rejected(why)
            }
            Verdict::Accepted(best) => {
                let outcome = if best.remaining.is_empty() { Outcome::Fixed } else { Outcome::Partial };
                let mut tree = lock(&self.tree);
                let rank = if best.remaining.is_empty() { usize::MAX } else { best.mended.len() };
                if rank > tree.best {
                    tree.best = rank;
                    (self.setup.log)(Event::Best(best))?;
                }
                outcome
            }
        })
    }

    fn came_close(&self, state: StateId, mended: usize, text: String) -> Result<()> {
        let mut tree = lock(&self.tree);
        if tree.closest.is_some_and(|closest| closest >= mended) {
            return Ok(());
        }
        tree.closest = Some(mended);
        (self.setup.log)(Event::Closest { state, text })
    }
}

/// The rank of a whole fix that needs review: above any partial one.
const FOR_REVIEW: usize = usize::MAX - 1;
const SEEN: &str = "that state has been tested already";

impl Env for Environment<'_> {
    fn base(&self) -> StateId {
        self.setup.judge.suite.base().id()
    }

    fn observe(&self) -> Result<Observation> {
        let situation = {
            let tree = lock(&self.tree);
            tree.current.and_then(|state| tree.situations.get(&state).cloned())
        };
        situation.map(|it| self.observation(&it)).ok_or_else(|| Error::new("no state has been gone to yet"))
    }

    fn step(&self, action: &Action, cancel: &Cancel) -> Result<Step> {
        let (outcome, gain) = match cancel.is_cancelled() {
            true => (Outcome::Cancelled, 0.0),
            false => self.act(action, cancel).unwrap_or_else(|why| Ok((Outcome::Illegal(why), 0.0)))?,
        };
        let reward = outcome.reward(gain);
        (self.setup.log)(Event::Step { action: action.clone(), outcome: outcome.describe(), reward })?;
        Ok(Step { action: action.clone(), outcome, reward })
    }

    fn is_metered(&self, action: &Action) -> bool {
        matches!(action, Action::Rewrite { worker, .. } if self.worker(worker).is_some_and(Worker::is_metered))
    }
}

fn describe(edits: &[Edit]) -> impl Iterator<Item = Vec<u8>> {
    edits.iter().flat_map(|edit| [format!("{} {:?}", edit.path, edit.range).into_bytes(), edit.text.clone()])
}

fn name(parent: StateId, node: &NodeId, edits: &[Edit]) -> ProposalId {
    ProposalId(Digest::of(describe(edits).chain([parent.0.bytes().to_vec(), node.to_string().into_bytes()])))
}

/// A little more size, drawn from the seed, which orders edits that are otherwise equal.
fn jitter(seed: u64, edits: &[Edit]) -> f64 {
    (Digest::of(describe(edits).chain([seed.to_le_bytes().to_vec()])).number() % 1000) as f64 / 50_000.0
}

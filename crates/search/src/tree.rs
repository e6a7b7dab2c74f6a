//! What a search has learnt: the states that it has kept, and how each request in them has paid.

use std::collections::{BTreeMap, HashMap};

use switchback_environment::{Candidate, Metrics};
use switchback_events::{Action, Digest, Intent, NodeId, StateId};

/// How much less likely a worker is to be asked than the next cheaper one.
const DEARER: f64 = 0.25;
/// Silence is likely to be repeated, so it counts as this many failures, and every other suspect goes first.
const SILENCE: f64 = 400.0;
/// The same where the worker was silent about the node in another state.
const SILENCE_ELSEWHERE: f64 = 20.0;

pub(crate) struct SearchTree {
    pub(crate) root: StateId,
    pub(crate) branches: HashMap<StateId, Branch>,
    pub(crate) arms: Vec<Arm>,
    /// By tier.
    pub(crate) workers: BTreeMap<usize, WorkerStats>,
    intents: [f64; Intent::ALL.len()],
    silent: HashMap<(NodeId, usize), StateId>,
}

#[derive(Clone, Default)]
pub(crate) struct Branch {
    pub(crate) parent: Option<StateId>,
    pub(crate) metrics: Metrics,
    /// For each node that has been edited on the way here, the state that did it last.
    pub(crate) edits: BTreeMap<NodeId, StateId>,
    /// The hypothesis that led here.
    pub(crate) plan: Option<Digest>,
    /// The logarithm of how unlikely it is to lead to the fix, and its weight beside its parent's requests.
    pub(crate) cost: f64,
    pub(crate) prior: f64,
    /// The calls made here and below, and what they and the step to here were worth.
    pub(crate) visits: f64,
    pub(crate) earned: f64,
    pub(crate) arms: Vec<usize>,
    /// The children that have requests of their own.
    pub(crate) children: Vec<StateId>,
    /// A node that is not to be rewritten here.
    pub(crate) spared: Option<NodeId>,
    /// The edits in a row that have mended nothing.
    pub(crate) near_misses: u32,
    /// How many better children it has had, and the most that one of them mends.
    pub(crate) better: usize,
    pub(crate) record: usize,
    /// How the workers' children fail, how many have, and how often hypotheses were asked for.
    pub(crate) failure_hashes: Vec<Digest>,
    pub(crate) failures: u32,
    pub(crate) diagnoses: u32,
}

/// One request, which may be sampled again and again.
pub(crate) struct Arm {
    pub(crate) state: StateId,
    pub(crate) node: NodeId,
    pub(crate) worker: String,
    pub(crate) tier: usize,
    pub(crate) is_agent: bool,
    pub(crate) plan: Option<Digest>,
    suspicion: f64,
    samples: u32,
    /// For each intent, and the last one used.
    tries: [u32; Intent::ALL.len()],
    intent: usize,
    /// The answers that were an old one again, or failed as an old one did.
    pub(crate) repeats: u32,
    pub(crate) silences: u32,
    pub(crate) earned: f64,
}

#[derive(Default)]
pub(crate) struct WorkerStats {
    calls: f64,
    earned: f64,
    pub(crate) is_unaffordable: bool,
    pub(crate) has_no_hypotheses: bool,
}

/// How likely the node of a candidate is to be the place of the fix, with 1 for the likeliest.
pub(crate) fn suspicion(candidate: &Candidate) -> f64 {
    candidate.score.max(1e-6).powf(1.5) / (1.0 + candidate.rank as f64).powf(0.4)
}

impl Arm {
    pub(crate) fn tries(&self) -> f64 {
        self.tries.iter().sum::<u32>().into()
    }
}

impl SearchTree {
    pub(crate) fn new(root: StateId) -> Self {
        Self {
            root,
            branches: HashMap::from([(root, Branch::default())]),
            arms: Default::default(),
            workers: Default::default(),
            intents: Default::default(),
            silent: Default::default(),
        }
    }

    pub(crate) fn branch(&mut self, state: StateId) -> &mut Branch {
        self.branches.entry(state).or_default()
    }

    /// Adds the request of a metered candidate, or thinks more of it if it is known.
    pub(crate) fn add(&mut self, candidate: &Candidate) {
        let (Action::Rewrite { state, node, worker, plan, .. }, Some(tier)) =
            (candidate.action.clone(), candidate.tier)
        else {
            return;
        };
        let branch = self.branches.entry(state).or_default();
        let plan = plan.or(branch.plan);
        let is_same = |arm: &Arm| arm.node == node && arm.tier == tier && arm.plan == plan;
        if let Some(&known) = branch.arms.iter().find(|index| is_same(&self.arms[**index])) {
            self.arms[known].suspicion = self.arms[known].suspicion.max(suspicion(candidate));
        } else if branch.spared.as_ref() != Some(&node) || candidate.is_agent {
            let parent = branch.parent.filter(|_| branch.arms.is_empty());
            branch.arms.push(self.arms.len());
            if let Some(parent) = parent {
                self.branch(parent).children.push(state);
            }
            self.workers.entry(tier).or_default();
            let is_agent = candidate.is_agent;
            let suspicion = suspicion(candidate);

            self.arms.push(Arm {
                state,
                node,
                worker,
                tier,
                is_agent,
                plan,
                suspicion,
                samples: Default::default(),
                tries: Default::default(),
                intent: Default::default(),
                repeats: Default::default(),
                silences: Default::default(),
                earned: Default::default(),
            });
        }
    }

    /// The requests of a state that can still be paid for.
    pub(crate) fn open(&self, state: StateId) -> impl Iterator<Item = usize> {
        self.branches[&state].arms.iter().copied().filter(|arm| !self.workers[&self.arms[*arm].tier].is_unaffordable)
    }

    /// How likely a request is to pay, before it has been made. A worker that keeps failing makes way for a dearer one.
    pub(crate) fn prior(&self, arm: usize) -> f64 {
        let arm = &self.arms[arm];
        let worker = &self.workers[&arm.tier];
        let is_silent = self.silent.get(&(arm.node.clone(), arm.tier)).is_some_and(|silent_in| *silent_in != arm.state)
            && arm.plan.is_none();
        let record =
            if self.workers.len() > 1 { (1.0 + 2.0 * worker.earned) / (1.0 + worker.calls / 2.0) } else { 1.0 };
        arm.suspicion * DEARER.powi(arm.tier as i32) * record / if is_silent { SILENCE_ELSEWHERE } else { 1.0 }
    }

    /// How many failures a request counts as having had.
    pub(crate) fn penalty(&self, arm: usize) -> f64 {
        let arm = &self.arms[arm];
        arm.tries() + f64::from(arm.repeats) + SILENCE * f64::from(arm.silences)
    }

    /// The next sample of a request: with `vary`, for the intent that has paid best and been tried least.
    pub(crate) fn pull(&mut self, arm: usize, vary: bool) -> Action {
        self.upwards(self.arms[arm].state, |branch| branch.visits += 1.0);
        let arm = &mut self.arms[arm];
        let promise = |at: &usize| (1.0 + self.intents[*at]) / f64::from(1 + arm.tries[*at]);
        let intents = (0..if vary { Intent::ALL.len() } else { 1 }).rev();
        arm.intent = intents.max_by(|a, b| promise(a).total_cmp(&promise(b))).unwrap_or(0);
        arm.tries[arm.intent] += 1;
        arm.samples += 1;
        self.workers.entry(arm.tier).or_default().calls += 1.0;
        let intent = Intent::ALL[arm.intent];
        let sample = arm.samples - 1;
        Action::Rewrite {
            state: arm.state,
            node: arm.node.clone(),
            worker: arm.worker.clone(),
            intent,
            sample,
            plan: arm.plan,
        }
    }

    /// Takes back the last try of a request, because the worker only asked to see more.
    pub(crate) fn excuse(&mut self, arm: usize) {
        let arm = &mut self.arms[arm];
        arm.tries[arm.intent] = arm.tries[arm.intent].saturating_sub(1);
    }

    /// Records that the worker proposed nothing. Most nodes need no change, so the state gets most of its visit back.
    pub(crate) fn silence(&mut self, arm: usize) {
        self.upwards(self.arms[arm].state, |branch| branch.visits -= 0.9);
        let arm = &mut self.arms[arm];
        arm.silences += 1;
        self.silent.insert((arm.node.clone(), arm.tier), arm.state);
    }

    pub(crate) fn credit(&mut self, arm: usize, worth: f64) {
        self.upwards(self.arms[arm].state, |branch| branch.earned = (branch.earned + worth).max(0.0));
        let arm = &mut self.arms[arm];
        let worker = self.workers.entry(arm.tier).or_default();
        for earned in [&mut arm.earned, &mut worker.earned, &mut self.intents[arm.intent]] {
            *earned = (*earned + worth).max(0.0);
        }
    }

    fn upwards(&mut self, state: StateId, change: impl Fn(&mut Branch)) {
        let mut next = Some(state);
        while let Some(branch) = next.and_then(|next| self.branches.get_mut(&next)) {
            change(branch);
            next = branch.parent;
        }
    }
}

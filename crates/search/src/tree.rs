//! What a search has learnt: the states that it has kept, and the rewards that each request in them has earned.

use std::collections::{BTreeMap, HashMap};

use switchback_environment::{Candidate, Metrics};
use switchback_events::{Action, Digest, Intent, NodeId, StateId};

/// The factor by which a worker is less likely to be asked than the next cheaper one.
const DEARER: f64 = 0.25;
/// How many failures an empty reply counts as. It is likely to be repeated, so every other suspect should go first.
const SILENCE: f64 = 400.0;
/// The divisor of a request's prior when the worker proposed nothing for the same node in another state.
const SILENCE_ELSEWHERE: f64 = 20.0;

pub(crate) struct SearchTree {
    pub(crate) root: StateId,
    pub(crate) branches: HashMap<StateId, Branch>,
    pub(crate) arms: Vec<Arm>,
    /// The statistics of each metered worker, by tier.
    pub(crate) workers: BTreeMap<usize, WorkerStats>,
    intents: [f64; Intent::ALL.len()],
    silent: HashMap<(NodeId, usize), StateId>,
}

#[derive(Clone, Default)]
pub(crate) struct Branch {
    pub(crate) parent: Option<StateId>,
    pub(crate) metrics: Metrics,
    /// For each node that was edited on the path to this state, the state that edited it last.
    pub(crate) edits: BTreeMap<NodeId, StateId>,
    /// The hypothesis that led here.
    pub(crate) plan: Option<Digest>,
    /// The negative logarithm of the chance that this state leads to the fix. `prior` is its weight relative to its
    /// parent's requests.
    pub(crate) cost: f64,
    pub(crate) prior: f64,
    /// The number of calls made in this state and below it. `earned` is the value of those calls and of the step to
    /// here.
    pub(crate) visits: f64,
    pub(crate) earned: f64,
    pub(crate) arms: Vec<usize>,
    /// The children that have requests of their own.
    pub(crate) children: Vec<StateId>,
    /// A node that must not be rewritten in this state, except by an agent.
    pub(crate) spared: Option<NodeId>,
    /// How many consecutive edits on the path to this state have mended nothing.
    pub(crate) near_misses: u32,
    /// How many children have improved on this state. `record` is the most tests that one of them mends.
    pub(crate) better: usize,
    pub(crate) record: usize,
    /// The failure hashes of the children that metered workers made. `failures` counts the failed requests, and
    /// `diagnoses` the requests for hypotheses.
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
    /// How often each intent has been tried. `intent` is the index of the one used last.
    tries: [u32; Intent::ALL.len()],
    intent: usize,
    /// How many answers repeated an earlier one, or failed in the same way as an earlier one.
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

    /// Adds an arm for a metered candidate. If the arm exists already, it keeps the higher suspicion.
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

    /// The arms of a state whose worker is still affordable.
    pub(crate) fn open(&self, state: StateId) -> impl Iterator<Item = usize> {
        self.branches[&state].arms.iter().copied().filter(|arm| !self.workers[&self.arms[*arm].tier].is_unaffordable)
    }

    /// The prior chance that a request succeeds. A worker that keeps failing gives way to a more expensive one.
    pub(crate) fn prior(&self, arm: usize) -> f64 {
        let arm = &self.arms[arm];
        let worker = &self.workers[&arm.tier];
        let is_silent = self.silent.get(&(arm.node.clone(), arm.tier)).is_some_and(|silent_in| *silent_in != arm.state)
            && arm.plan.is_none();
        let record =
            if self.workers.len() > 1 { (1.0 + 2.0 * worker.earned) / (1.0 + worker.calls / 2.0) } else { 1.0 };
        arm.suspicion * DEARER.powi(arm.tier as i32) * record / if is_silent { SILENCE_ELSEWHERE } else { 1.0 }
    }

    /// The effective number of failures of a request, counting its tries, repeats and empty replies.
    pub(crate) fn penalty(&self, arm: usize) -> f64 {
        let arm = &self.arms[arm];
        arm.tries() + f64::from(arm.repeats) + SILENCE * f64::from(arm.silences)
    }

    /// Records a try of an arm, and returns its next sample. With `vary`, picks the intent with the best reward for its
    /// number of tries.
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

    /// Records that the last try of `asked` has led to an edit of `node`. Returns the arm that gets the credit for it.
    pub(crate) fn move_try(&mut self, asked: usize, node: &NodeId) -> usize {
        let Arm { state, tier, plan, is_agent, intent, ref worker, .. } = self.arms[asked];
        // An agent has one request for the whole state.
        if is_agent {
            return asked;
        }
        let action = Action::Rewrite {
            state,
            node: node.clone(),
            worker: worker.clone(),
            intent: Intent::Repair,
            sample: 0,
            plan,
        };
        self.add(&Candidate { action, score: 1.0, rank: 0, tier: Some(tier), is_agent });
        let is_it = |arm: &usize| self.arms[*arm].node == *node && self.arms[*arm].tier == tier;
        let Some(edited) = self.branches[&state].arms.iter().copied().find(is_it) else { return asked };
        self.arms[edited].tries[intent] += 1;
        self.arms[edited].intent = intent;
        edited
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

//! Decides what a search does next. Free actions run cheapest first, where cost is the negative logarithm of the chance
//! that an action leads to the fix. The policy chooses the metered calls.

mod learning;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, VecDeque};

use switchback_events::{Action, NodeId, StateId};

use crate::partial_fixes::PartialFixes;
use crate::tree::SearchTree;
use crate::{Policy, Tuning, Value};

/// Hypotheses are requested after this many failed rewrites of one state, and again each time that number doubles.
const STUCK: u32 = 4;
/// Once there is a fix, candidates that cost at most this much more than it are still tried, as possible rivals.
const RIVALRY: f64 = 1.0;

pub(crate) struct Agenda {
    policy: &'static Policy,
    value: Value,
    tuning: Tuning,
    tree: SearchTree,
    partial_fixes: PartialFixes,
    /// Actions that run before any others.
    urgent: VecDeque<(Action, Queued)>,
    /// Actions that cost only time.
    free: Queue,
    under_way: HashMap<Action, Vec<Queued>>,
    /// The states in which a template mended tests and from which the search continues, each with how many it mends.
    leaders: Vec<(StateId, usize)>,
    /// Better states that the judge has not seen, best last.
    unjudged: BTreeMap<(usize, Reverse<usize>), StateId>,
    /// The most tests mended by a state that the judge has accepted.
    accepted: usize,
    /// The accepted fix, its cost, and how many more rival candidates may be tried.
    fix: Option<(StateId, f64, usize)>,
    /// An accepted fix that another test of the issue fails with. Only a few more calls then try to better it.
    disputed: Option<StateId>,
    /// How many steps have finished. `next_judging` is the count at which the next partial fix may be submitted.
    steps: usize,
    next_judging: usize,
    calls_made: usize,
    /// The count at which calls stop, once there is a whole fix that only needs review.
    last_call: Option<usize>,
}

/// The bookkeeping for an action on the agenda: its cost, and where it came from.
#[derive(Clone, Default)]
struct Queued {
    cost: f64,
    /// The state and the node that the action is about.
    origin: Option<(StateId, NodeId)>,
    /// The arm that the action samples or follows from. While the action runs, it occupies that call's slot.
    arm: Option<usize>,
    /// Whether the action submits what looks like a complete fix.
    decisive: bool,
}

/// A priority queue of actions: cheapest first, and in order of arrival among equals.
#[derive(Default)]
struct Queue {
    entries: BTreeMap<(i64, usize), (Action, Queued)>,
    serial: usize,
}

impl Queue {
    fn push(&mut self, action: Action, queued: Queued) {
        self.serial += 1;
        self.entries.insert(((queued.cost * 1e6) as i64, self.serial), (action, queued));
    }

    fn pop(&mut self) -> Option<(Action, Queued)> {
        self.entries.pop_first().map(|(_, entry)| entry)
    }
}

impl Agenda {
    pub(crate) fn new(base: StateId, policy: &'static Policy, value: Value, tuning: Tuning) -> Self {
        let tree = SearchTree::new(base);
        let urgent = VecDeque::from([(Action::Goto { state: base }, Queued::default())]);
        Self {
            policy,
            value,
            tuning,
            tree,
            partial_fixes: Default::default(),
            urgent,
            free: Default::default(),
            under_way: Default::default(),
            leaders: Default::default(),
            unjudged: Default::default(),
            accepted: Default::default(),
            fix: Default::default(),
            disputed: None,
            steps: Default::default(),
            next_judging: tuning.first_judging,
            calls_made: Default::default(),
            last_call: None,
        }
    }

    /// The next action, or `None` to wait for one that is running. A metered action is chosen only if `may_call`.
    pub(crate) fn choose(&mut self, may_call: bool) -> Option<Action> {
        if self.running().any(|queued| queued.decisive) {
            return None;
        }
        if self.disputed.is_some() {
            self.free = Queue::default();
        }
        // Partial fixes are judged during the search, at growing intervals, so that an interrupted run has one.
        let is_judging = self.under_way.keys().any(|action| matches!(action, Action::Submit { .. }));
        let is_due =
            self.steps >= self.next_judging && !is_judging && self.urgent.iter().all(|(_, queued)| !queued.decisive);
        let (action, queued) = if self.fix.is_some() {
            self.rival()?
        } else if let Some(action) = is_due.then(|| self.best_unjudged()).flatten() {
            self.next_judging = self.steps * 3 + 100;
            (action, Queued::default())
        } else {
            self.urgent.pop_front().or_else(|| may_call.then(|| self.call()).flatten()).or_else(|| self.free.pop())?
        };
        self.under_way.entry(action.clone()).or_default().push(queued);
        Some(action)
    }

    /// The next state that is still worth submitting after the search has stopped exploring.
    pub(crate) fn last_submission(&mut self) -> Option<Action> {
        let decisive = self.urgent.iter().position(|(_, queued)| queued.decisive).and_then(|at| self.urgent.remove(at));
        decisive.map(|(action, _)| action).or_else(|| self.best_unjudged())
    }

    pub(crate) fn fix(&self) -> Option<StateId> {
        self.fix.map(|(state, ..)| state).or(self.disputed)
    }

    pub(crate) fn is_short_of_money(&self) -> bool {
        self.tree.workers.values().any(|value| value.is_unaffordable)
    }

    fn running(&self) -> impl Iterator<Item = &Queued> {
        self.under_way.values().flatten()
    }

    /// The next metered call, if one may start now. After the templates' head start, calls begin
    /// one at a time, as the first is the most likely to succeed, and more run in parallel as they fail. Agents are
    /// slow, so they all start together.
    fn call(&mut self) -> Option<(Action, Queued)> {
        let is_idle = self.free.entries.is_empty() && self.running().all(|queued| queued.arm.is_some());
        let busy: Vec<_> = self.running().filter_map(|queued| queued.arm).collect();
        let at_once =
            if busy.iter().any(|arm| self.tree.arms[*arm].is_agent) { usize::MAX } else { 1 + self.calls_made / 4 };
        if self.steps < self.tuning.head_start && !is_idle || busy.len() >= at_once.min(self.tuning.jobs) {
            return None;
        }
        if self.last_call.is_some_and(|last| self.calls_made >= last) {
            return None;
        }
        let picked = (self.policy.pick)(&self.tree)?;
        self.calls_made += 1;
        let arm = &self.tree.arms[picked];
        let state = arm.state;
        let node = arm.node.clone();
        let worker = arm.worker.clone();
        let can_diagnose = self.policy.learns && !arm.is_agent && !self.tree.workers[&arm.tier].has_no_hypotheses;
        let branch = self.tree.branch(state);
        let queued =
            Queued { cost: branch.cost, origin: Some((state, node.clone())), arm: Some(picked), decisive: false };
        if can_diagnose && branch.failures >> branch.diagnoses >= STUCK {
            branch.diagnoses += 1;
            return Some((Action::Diagnose { state, node, worker, sample: branch.diagnoses - 1 }, queued));
        }
        Some((self.tree.pull(picked, self.policy.learns), queued))
    }

    /// The next proposal to try as a rival of the fix: one that is already queued, and about as likely as the fix was.
    fn rival(&mut self) -> Option<(Action, Queued)> {
        let (_, cost, left) = self.fix.as_mut()?;
        *left = left.checked_sub(1)?;
        let near = std::iter::from_fn(|| self.free.pop().filter(|(_, queued)| queued.cost <= *cost + RIVALRY));
        std::iter::from_fn(|| self.urgent.pop_front())
            .chain(near)
            .find(|(action, _)| matches!(action, Action::Apply { .. }))
    }

    /// The best state that the judge has not seen, if it beats what the judge has accepted.
    fn best_unjudged(&mut self) -> Option<Action> {
        let ((mended, _), state) = self.unjudged.pop_last()?;
        (mended > self.accepted).then_some(Action::Submit { state })
    }
}

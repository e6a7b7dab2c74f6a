//! How each outcome changes the agenda.

use std::cmp::Reverse;

use switchback_environment::{Candidate, Improvement, Metrics, Miss, Outcome, StateObservation, Step};
use switchback_events::{Action, StateId};

use super::{Agenda, Queued};
use crate::tree::{Branch, suspicion};

/// The most consecutive edits that only get a test further, without mending one.
const MOST_NEAR_MISSES: u32 = 3;
/// The most equally good template states that the search continues from. Templates find many ways to mend the same
/// tests.
const MOST_EQUALS: usize = 2;
/// Templates are not tried on nodes that are less suspect than this.
const LEAST_SCORE: f64 = 0.03;
/// After this many repeated answers, a request is going round in circles, and the search widens to nearby nodes.
const CIRCLING: u32 = 2;

/// How many more calls may try to better a whole fix that only needs review.
const CALLS_AFTER_REVIEW: usize = 3;

/// How strongly the search prefers to continue from a new state.
#[derive(Clone, Copy)]
struct Appeal {
    /// Added to the cost of the path to the state. The free actions of a cheaper state go first.
    cost: f64,
    /// The state's weight relative to its parent's own requests.
    prior: f64,
}

/// The appeal of a state in which one bug is gone, so that the search moves on to the next. Only the first
/// `MOST_SETTLED` better children of a state get it.
const SETTLED: Appeal = Appeal { cost: -4.0, prior: 6.0 };
const MOST_SETTLED: usize = 3;
/// The appeal of a merge that mends more than either branch. The prior is multiplied by the number of mended tests.
const MERGED_GAIN: Appeal = Appeal { cost: -4.0, prior: 12.0 };
/// The appeal of a metered worker's edit that mends a test. A near miss only gets a test further.
const CALLED_GAIN: Appeal = Appeal { cost: -1.0, prior: 3.0 };
const CALLED_NEAR_MISS: Appeal = Appeal { cost: 0.5, prior: 1.5 };
/// The appeal of a template's edit that mends a test, which is far more often a coincidence.
const TEMPLATE_GAIN: Appeal = Appeal { cost: 1.0, prior: 0.3 };
const TEMPLATE_NEAR_MISS: Appeal = Appeal { cost: 1.0, prior: 0.1 };
/// The weight of a state that a metered worker has made, and that the judge has refused.
const REFUSED_PRIOR: f64 = 1.5;
/// The extra cost of a template's state for each earlier sibling that improved on the parent. `NO_RECORD` is added if
/// one of them mends as many tests.
const PER_SIBLING: f64 = 0.5;
const NO_RECORD: f64 = 2.0;

impl Appeal {
    /// The `(cost, prior)` of a state whose path so far has cost `cost`.
    fn after(self, cost: f64) -> (f64, f64) {
        (cost + self.cost, self.prior)
    }
}

impl Queued {
    /// The arm that gets the credit or blame for this action. `other` is the second branch if the action is a merge,
    /// which only occupies its arm's slot and earns it nothing.
    fn credited_arm(&self, other: Option<StateId>) -> Option<usize> {
        self.arm.filter(|_| other.is_none())
    }
}

impl Agenda {
    /// Puts the candidates of a state that the search has gone to on the agenda.
    pub(crate) fn observe(&mut self, observation: &StateObservation) {
        if self.fix.is_none() {
            self.expand(&observation.candidates);
        }
    }

    pub(crate) fn learn(&mut self, step: &Step) {
        self.steps += 1;
        let queued = self.under_way.get_mut(&step.action).and_then(Vec::pop).unwrap_or_default();
        self.under_way.retain(|_, entries| !entries.is_empty());
        let other = if let Action::Merge { other, .. } = step.action { Some(other) } else { None };
        let arm = queued.credited_arm(other);
        // An arm is credited with the rewards of the steps that it leads to. `grow` adds an estimate of later rewards.
        if let Some(arm) = arm {
            self.tree.credit(arm, step.reward.total());
        }
        match (&step.outcome, &step.action, arm) {
            _ if self.fix.is_some() => {}
            (Outcome::Fixed, Action::Submit { state }, _) => {
                let rivals = if self.tuning.slow_steps { 2 } else { 24 };
                self.fix = Some((*state, if queued.arm.is_some() { f64::MIN } else { queued.cost }, rivals));
            }
            (Outcome::Unaffordable, _, Some(arm)) => {
                self.tree.workers.entry(self.tree.arms[arm].tier).or_default().is_unaffordable = true
            }
            (outcome, Action::Diagnose { .. }, Some(arm)) => match outcome {
                Outcome::Candidates(candidates) if !candidates.is_empty() => self.expand(candidates),
                _ => self.tree.workers.entry(self.tree.arms[arm].tier).or_default().has_no_hypotheses = true,
            },
            // The worker says that the fault is in another place.
            (Outcome::Candidates(candidates), Action::Rewrite { .. }, Some(arm)) => {
                self.tree.silence(arm);
                self.expand(candidates);
            }
            (Outcome::Candidates(candidates), ..) => self.expand(candidates),
            (Outcome::Offers(offers), _, Some(arm)) if offers.is_empty() => self.tree.silence(arm),
            (Outcome::Offers(offers), ..) => {
                for offer in offers {
                    let action = Action::Apply { proposal: offer.proposal };
                    let mut queued = Queued { cost: queued.cost + offer.size, ..queued.clone() };
                    if let Some((asked, node)) = arm.zip(offer.elsewhere.as_ref()) {
                        queued.origin = Some((self.tree.arms[asked].state, node.clone()));
                        queued.arm = Some(self.tree.move_try(asked, node));
                    }
                    if arm.is_some() { self.urgent.push_back((action, queued)) } else { self.free.push(action, queued) }
                }
            }
            (Outcome::Slow { retry, promising }, ..) => {
                let cost = queued.cost + if *promising { 1.5 } else { 4.0 };
                self.free.push(Action::Apply { proposal: *retry }, Queued { cost, ..queued });
            }
            (Outcome::Advanced(advance), ..) => self.advance(advance, queued, other),
            (Outcome::Failed(miss), ..) => self.miss(miss, queued, other),
            (Outcome::Repeat, _, Some(arm)) => self.fail(arm, true),
            (Outcome::Invalid(_), _, Some(arm)) => self.fail(arm, false),
            (Outcome::Partial, Action::Submit { state }, _) => {
                self.accepted = self.accepted.max(self.tree.branch(*state).metrics.mended);
                if queued.decisive && self.policy.learns {
                    // The whole suite showed more to mend than the quick run did.
                    self.urgent.push_back((Action::Goto { state: *state }, Queued::default()));
                }
            }
            (Outcome::Disputed(_), Action::Submit { state }, _) => {
                self.disputed.get_or_insert(*state);
                self.last_call.get_or_insert(self.calls_made + CALLS_AFTER_REVIEW);
                self.tree.branch(*state).prior = SETTLED.prior;
                self.urgent.push_back((Action::Goto { state: *state }, queued));
            }
            (outcome @ (Outcome::Review(_) | Outcome::Rejected(_)), Action::Submit { state }, _) => {
                self.leaders.retain(|(leader, _)| leader != state);
                self.partial_fixes.remove(*state);
                let branch = self.tree.branch(*state);
                let earned = std::mem::take(&mut branch.earned);
                branch.prior = if arm.is_some() { REFUSED_PRIOR } else { branch.prior / 20.0 };
                branch.cost += 3.0;
                if let Some(arm) = arm {
                    self.tree.credit(arm, -earned);
                    self.fail(arm, false);
                    // In that state, a worker is told what the judge objects to.
                    self.go_to(*state, &queued);
                    if let Outcome::Review(_) = outcome {
                        self.last_call.get_or_insert(self.calls_made + CALLS_AFTER_REVIEW);
                    }
                }
            }
            _ => {}
        }
    }

    fn expand(&mut self, candidates: &[Candidate]) {
        for candidate in candidates {
            let (Action::Rewrite { state, node, .. } | Action::Rename { state, node, .. }) = &candidate.action else {
                continue;
            };
            let branch = self.tree.branch(*state);
            let origin = Some((*state, node.clone()));
            // Editing a node again is penalized: patching a template's patch tends to overfit the tests.
            let again = if branch.edits.contains_key(node) { 3.0 } else { 0.0 };
            let queued = |cost: f64| Queued { cost: branch.cost + cost, origin, ..Queued::default() };
            match candidate.action {
                _ if candidate.tier.is_some() => self.tree.add(candidate),
                Action::Rename { .. } => self.free.push(candidate.action.clone(), queued(1.0)),
                _ if candidate.score >= LEAST_SCORE => {
                    self.free.push(candidate.action.clone(), queued(again - suspicion(candidate).ln()))
                }
                _ => {}
            }
        }
    }

    /// Records that an arm's request failed. `again` says whether it repeated an earlier answer or failure.
    fn fail(&mut self, arm: usize, again: bool) {
        self.tree.branch(self.tree.arms[arm].state).failures += 1;
        let arm = &mut self.tree.arms[arm];
        arm.repeats += u32::from(again);
        if again && arm.repeats == CIRCLING && self.policy.learns && !arm.is_agent {
            self.urgent.push_back((Action::Widen { state: arm.state, node: arm.node.clone() }, Queued::default()));
        }
    }

    /// Adds the state that a queued action produced to the tree; `other` is the second branch of a merge. Returns the
    /// parent's metrics, and whether a worker's earlier child of that parent failed in the same way.
    fn grow(
        &mut self,
        state: StateId,
        metrics: Metrics,
        queued: &Queued,
        other: Option<StateId>,
    ) -> Option<(Metrics, bool)> {
        let (parent, node) = queued.origin.clone()?;
        let theirs = other.map(|merged| self.tree.branch(merged).clone());
        let root = self.tree.root;
        let arm = queued.credited_arm(other);
        let from = self.tree.branch(parent);
        let is_old = arm.is_some() && metrics.remaining > 0 && from.failure_hashes.contains(&metrics.failure_hash);
        from.failure_hashes.extend(arm.map(|_| metrics.failure_hash));
        let Branch { metrics: before, mut edits, cost, near_misses, plan: hypothesis, .. } = from.clone();
        edits.extend(theirs.map_or([(node, state)].into(), |branch| branch.edits));
        let earned = if is_old { 0.0 } else { (self.value)(&before, &metrics) };
        let near_misses =
            if standing(&metrics) > standing(&before) || metrics.has_begun_a_file { 0 } else { near_misses + 1 };
        let parent = Some(if other.is_some() { root } else { parent });
        let plan = arm.map_or(hypothesis, |arm| self.tree.arms[arm].plan);
        let branch = Branch {
            parent,
            metrics,
            edits,
            plan,
            cost,
            earned,
            near_misses,
            record: metrics.mended,
            ..Branch::default()
        };
        self.tree.branches.entry(state).or_insert(branch);
        if let Some(arm) = arm {
            self.tree.credit(arm, earned);
        }
        Some((before, is_old))
    }

    fn miss(&mut self, miss: &Miss, queued: Queued, other: Option<StateId>) {
        let Some((state, (_, is_old))) =
            miss.state.and_then(|state| Some((state, self.grow(state, miss.metrics, &queued, other)?)))
        else {
            return;
        };
        if let Some(arm) = queued.credited_arm(other) {
            self.fail(arm, is_old);
        }
        let branch = self.tree.branch(state);
        if miss.has_callers_to_mend && !is_old && branch.near_misses <= MOST_NEAR_MISSES {
            // Asking about the changed node again would show a worker its own attempt.
            branch.cost -= 0.5;
            branch.prior = 2.0;
            branch.spared = queued.origin.clone().map(|(_, node)| node);
            self.go_to(state, &queued);
        }
        self.merge(state, &queued, other.is_some());
    }

    fn advance(
        &mut self,
        &Improvement { state, metrics, settled }: &Improvement,
        queued: Queued,
        other: Option<StateId>,
    ) {
        let (Some((before, is_old)), Some((parent, _))) = (self.grow(state, metrics, &queued, other), &queued.origin)
        else {
            return;
        };
        let from = self.tree.branch(*parent);
        let is_called = queued.arm.is_some() || other.is_some();
        let gained = standing(&metrics) > standing(&before);
        let is_record = metrics.mended > from.record;
        let (cost, prior) = if settled && (is_record || !gained) && from.better < MOST_SETTLED {
            SETTLED.after(from.cost)
        } else if other.is_some() && gained {
            let (cost, prior) = MERGED_GAIN.after(from.cost.min(0.0));
            (cost, prior * metrics.mended as f64)
        } else if is_called {
            if gained { CALLED_GAIN } else { CALLED_NEAR_MISS }.after(from.cost)
        } else {
            let crowding = PER_SIBLING * from.better as f64 + if is_record { 0.0 } else { NO_RECORD };
            if gained { TEMPLATE_GAIN } else { TEMPLATE_NEAR_MISS }.after(queued.cost + crowding)
        };
        // A merge that is no better than the better of its two branches is kept only for further merging.
        let is_idle_merge = other.is_some() && !gained && from.prior > 0.0;
        from.better += usize::from(metrics.remaining > 0);
        from.record = from.record.max(if metrics.remaining > 0 { metrics.mended } else { 0 });
        let branch = self.tree.branch(state);
        branch.cost = cost;
        branch.prior = prior;
        let is_worth_a_look = branch.near_misses <= MOST_NEAR_MISSES && !is_old && !is_idle_merge;

        if metrics.remaining == 0 {
            let arm = queued.credited_arm(other);
            return self.urgent.push_back((Action::Submit { state }, Queued { decisive: true, arm, ..queued }));
        } else if gained && metrics.broken == 0 {
            self.unjudged.insert((metrics.mended, Reverse(self.steps)), state);
            self.next_judging = if is_called || settled { self.tuning.first_judging } else { self.next_judging };
        }
        let is_template_gain = gained && !is_called;
        if is_worth_a_look && (!is_template_gain || self.admit_leader(state, metrics.mended)) {
            self.go_to(state, &queued);
        }
        if let Some(arm) = queued.arm.filter(|_| is_old) {
            self.fail(arm, true);
        }
        if is_called || settled && is_record {
            self.merge(state, &queued, other.is_some());
        }
    }

    /// Decides whether the search continues from a state in which a template mended tests, and records it if so. It
    /// does not continue if enough other states are as good.
    fn admit_leader(&mut self, state: StateId, mended: usize) -> bool {
        let has_room = self.leaders.iter().filter(|(_, theirs)| *theirs >= mended).count() < MOST_EQUALS;
        if has_room {
            self.leaders.push((state, mended));
        }
        has_room
    }

    fn go_to(&mut self, state: StateId, queued: &Queued) {
        let next = Queued { cost: self.tree.branch(state).cost, arm: queued.arm, ..Queued::default() };
        match queued.arm {
            _ if !self.policy.learns => {}
            Some(_) => self.urgent.push_back((Action::Goto { state }, next)),
            None => self.free.push(Action::Goto { state }, next),
        }
    }

    /// Queues merges of `state` with other partial fixes. The better state of each pair goes first, since the merged
    /// state is measured against it.
    fn merge(&mut self, state: StateId, queued: &Queued, is_merge: bool) {
        let Some((_, node)) = queued.origin.as_ref().filter(|_| self.policy.learns) else { return };
        for partner in self.partial_fixes.add(&self.tree, state, self.tree.branches[&state].earned, is_merge) {
            let worth =
                |state: &StateId| (standing(&self.tree.branches[state].metrics), self.tree.branches[state].prior > 0.0);
            let (state, other) = if worth(&partner) > worth(&state) { (partner, state) } else { (state, partner) };
            let queued = Queued { origin: Some((state, node.clone())), arm: queued.arm, ..Queued::default() };
            self.urgent.push_back((Action::Merge { state, other }, queued));
        }
    }
}

fn standing(metrics: &Metrics) -> i64 {
    metrics.mended as i64 - metrics.broken as i64
}

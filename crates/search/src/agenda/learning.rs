//! How each outcome changes the agenda.

use std::cmp::Reverse;

use switchback_environment::{Candidate, Improvement, Metrics, Miss, Outcome, Step};
use switchback_events::{Action, StateId};

use super::{Agenda, Queued};
use crate::tree::{Branch, suspicion};

/// The most edits in a row that may only get a test further, without mending one.
const MOST_NEAR_MISSES: u32 = 3;
/// Templates find many ways to mend the same tests. The search goes on from this many states that are equally good.
const MOST_EQUALS: usize = 2;
/// Templates are not tried on nodes that are less suspect than this.
const LEAST_SCORE: f64 = 0.03;
/// A request that has given so many old answers is going round in circles.
const CIRCLING: u32 = 2;

impl Agenda {
    pub(crate) fn learn(&mut self, step: &Step) {
        self.steps += 1;
        let plan = self.under_way.get_mut(&step.action).and_then(Vec::pop).unwrap_or_default();
        self.under_way.retain(|_, plans| !plans.is_empty());
        let other = if let Action::Merge { other, .. } = step.action { Some(other) } else { None };
        // A merge only keeps its request's place.
        let arm = plan.arm.filter(|_| other.is_none());
        match (&step.outcome, &step.action, arm) {
            _ if self.fix.is_some() => {}
            (Outcome::Fixed, Action::Submit { state }, _) => {
                let rivals = if self.tuning.slow_steps { 2 } else { 24 };
                self.fix = Some((*state, if plan.arm.is_some() { f64::MIN } else { plan.cost }, rivals));
            }
            (Outcome::Unaffordable, _, Some(arm)) => {
                self.tree.workers.entry(self.tree.arms[arm].tier).or_default().is_unaffordable = true
            }
            (outcome, Action::Diagnose { .. }, Some(arm)) => match outcome {
                Outcome::Leads(leads) if !leads.is_empty() => self.expand(leads),
                _ => self.tree.workers.entry(self.tree.arms[arm].tier).or_default().has_no_hypotheses = true,
            },
            (Outcome::Leads(leads), ..) => self.expand(leads),
            (Outcome::Offers(offers), _, Some(arm)) if offers.is_empty() => self.tree.silence(arm),
            (Outcome::Offers(offers), ..) => {
                for offer in offers {
                    let action = Action::Apply { proposal: offer.proposal };
                    let plan = Queued { cost: plan.cost + offer.size, ..plan.clone() };
                    if arm.is_some() { self.urgent.push_back((action, plan)) } else { self.free.push(action, plan) }
                }
            }
            (Outcome::Asked, _, Some(arm)) => self.tree.excuse(arm),
            (Outcome::Slow { retry, promising }, ..) => {
                let cost = plan.cost + if *promising { 1.5 } else { 4.0 };
                self.free.push(Action::Apply { proposal: *retry }, Queued { cost, ..plan });
            }
            (Outcome::Advanced(advance), ..) => self.advance(advance, plan, other),
            (Outcome::Failed(miss), ..) => self.miss(miss, plan, other),
            (Outcome::Repeat, _, Some(arm)) => self.fail(arm, true),
            (Outcome::Invalid(_), _, Some(arm)) => self.fail(arm, false),
            (Outcome::Partial, Action::Submit { state }, _) => {
                self.accepted = self.accepted.max(self.tree.branch(*state).metrics.mended);
                if plan.decisive && self.policy.learns {
                    // The whole suite showed more to mend than the quick look did.
                    self.urgent.push_back((Action::Goto { state: *state }, Queued::default()));
                }
            }
            (Outcome::Rejected(_), Action::Submit { state }, _) => {
                self.leaders.retain(|(leader, _)| leader != state);
                self.pieces.remove(*state);
                let branch = self.tree.branch(*state);
                let earned = std::mem::take(&mut branch.earned);
                branch.prior /= 20.0;
                branch.cost += 3.0;
                if let Some(arm) = arm {
                    self.tree.credit(arm, -earned);
                    self.fail(arm, false);
                }
            }
            _ => {}
        }
    }

    fn expand(&mut self, leads: &[Candidate]) {
        for lead in leads {
            let (Action::Rewrite { state, node, .. } | Action::Rename { state, node, .. }) = &lead.action else {
                continue;
            };
            let branch = self.tree.branch(*state);
            let origin = Some((*state, node.clone()));
            // Patching a template's patch is how a search ends up fitting the tests and nothing else.
            let again = if branch.edits.contains_key(node) { 3.0 } else { 0.0 };
            let plan = |cost: f64| Queued { cost: branch.cost + cost, origin, ..Queued::default() };
            match lead.action {
                _ if lead.tier.is_some() => self.tree.add(lead),
                Action::Rename { .. } => self.free.push(lead.action.clone(), plan(1.0)),
                _ if lead.score >= LEAST_SCORE => {
                    self.free.push(lead.action.clone(), plan(again - suspicion(lead).ln()))
                }
                _ => {}
            }
        }
    }

    /// A request has led nowhere; `again` if it has led to the same nowhere before.
    fn fail(&mut self, arm: usize, again: bool) {
        self.tree.branch(self.tree.arms[arm].state).failures += 1;
        let arm = &mut self.tree.arms[arm];
        arm.repeats += u32::from(again);
        if again && arm.repeats == CIRCLING && self.policy.learns && !arm.is_agent {
            self.urgent.push_back((Action::Widen { state: arm.state, node: arm.node.clone() }, Queued::default()));
        }
    }

    /// Records a new state, which is the plan's own merged with `other` if there is one. Returns the signs that it had
    /// to beat, and whether a worker's earlier child of the same state has failed alike.
    fn grow(
        &mut self,
        state: StateId,
        metrics: Metrics,
        plan: &Queued,
        other: Option<StateId>,
    ) -> Option<(Metrics, bool)> {
        let (parent, node) = plan.origin.clone()?;
        let theirs = other.map(|it| self.tree.branch(it).clone());
        let root = self.tree.root;
        let arm = plan.arm.filter(|_| other.is_none());
        let from = self.tree.branch(parent);
        let is_old = arm.is_some() && metrics.remaining > 0 && from.failure_hashes.contains(&metrics.failure_hash);
        from.failure_hashes.extend(arm.map(|_| metrics.failure_hash));
        let Branch { metrics: before, mut edits, cost, near_misses, plan: hypothesis, .. } = from.clone();
        edits.extend(theirs.map_or([(node, state)].into(), |it| it.edits));
        let earned = if is_old { 0.0 } else { (self.value)(&before, &metrics) };
        let near_misses =
            if standing(&metrics) > standing(&before) || metrics.has_begun_a_file { 0 } else { near_misses + 1 };
        let parent = Some(if other.is_some() { root } else { parent });
        let plan = arm.map_or(hypothesis, |it| self.tree.arms[it].plan);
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
        if let Some(it) = arm {
            self.tree.credit(it, earned);
        }
        Some((before, is_old))
    }

    fn miss(&mut self, miss: &Miss, plan: Queued, other: Option<StateId>) {
        let Some((state, (_, is_old))) =
            miss.state.and_then(|it| Some((it, self.grow(it, miss.metrics, &plan, other)?)))
        else {
            return;
        };
        if let Some(arm) = plan.arm.filter(|_| other.is_none()) {
            self.fail(arm, is_old);
        }
        let branch = self.tree.branch(state);
        if miss.has_callers_to_mend && !is_old && branch.near_misses <= MOST_NEAR_MISSES {
            // Asking about the changed node again would show a worker its own attempt.
            branch.cost -= 0.5;
            branch.prior = 2.0;
            branch.spared = plan.origin.clone().map(|it| it.1);
            self.go_to(state, &plan);
        }
        self.merge(state, &plan, other.is_some());
    }

    fn advance(
        &mut self,
        &Improvement { state, metrics, settled }: &Improvement,
        plan: Queued,
        other: Option<StateId>,
    ) {
        let (Some((before, is_old)), Some((parent, _))) = (self.grow(state, metrics, &plan, other), &plan.origin)
        else {
            return;
        };
        let from = self.tree.branch(*parent);
        let is_called = plan.arm.is_some() || other.is_some();
        let gained = standing(&metrics) > standing(&before);
        let is_record = metrics.mended > from.record;
        let (cost, prior) = match () {
            // One bug is gone, so the search moves on to the next.
            () if settled && (is_record || !gained) && from.better < 3 => (from.cost - 4.0, 6.0),
            () if other.is_some() && gained => (from.cost.min(0.0) - 4.0, 12.0 * metrics.mended as f64),
            () if is_called && gained => (from.cost - 1.0, 3.0),
            () if is_called => (from.cost + 0.5, 1.5),
            () => (
                plan.cost + 1.0 + 0.5 * from.better as f64 + if is_record { 0.0 } else { 2.0 },
                if gained { 0.3 } else { 0.1 },
            ),
        };
        // A merge that is no better than its better half is still only a piece.
        let is_idle_merge = other.is_some() && !gained && from.prior > 0.0;
        from.better += usize::from(metrics.remaining > 0);
        from.record = from.record.max(if metrics.remaining > 0 { metrics.mended } else { 0 });
        let branch = self.tree.branch(state);
        branch.cost = cost;
        branch.prior = prior;
        let is_worth_a_look = branch.near_misses <= MOST_NEAR_MISSES && !is_old && !is_idle_merge;

        if metrics.remaining == 0 {
            let arm = plan.arm.filter(|_| other.is_none());
            return self.urgent.push_back((Action::Submit { state }, Queued { decisive: true, arm, ..plan }));
        } else if gained && metrics.broken == 0 {
            self.unjudged.insert((metrics.mended, Reverse(self.steps)), state);
            self.next_hearing = if is_called || settled { 0 } else { self.next_hearing };
        }
        let equals = self.leaders.iter().filter(|(_, mended)| *mended >= metrics.mended).count();
        if is_worth_a_look && (is_called || !gained || equals < MOST_EQUALS) {
            if gained && !is_called {
                self.leaders.push((state, metrics.mended));
            }
            self.go_to(state, &plan);
        }
        if let Some(arm) = plan.arm.filter(|_| is_old) {
            self.fail(arm, true);
        }
        if is_called || settled && is_record {
            self.merge(state, &plan, other.is_some());
        }
    }

    fn go_to(&mut self, state: StateId, plan: &Queued) {
        let next = Queued { cost: self.tree.branch(state).cost, arm: plan.arm, ..Queued::default() };
        match plan.arm {
            _ if !self.policy.learns => {}
            Some(_) => self.urgent.push_back((Action::Goto { state }, next)),
            None => self.free.push(Action::Goto { state }, next),
        }
    }

    /// The better of each pair goes first, since the merged state is measured against it.
    fn merge(&mut self, state: StateId, plan: &Queued, is_merge: bool) {
        let Some((_, node)) = plan.origin.as_ref().filter(|_| self.policy.learns) else { return };
        for partner in self.pieces.add(&self.tree, state, self.tree.branches[&state].earned, is_merge) {
            let worth = |it: &StateId| (standing(&self.tree.branches[it].metrics), self.tree.branches[it].prior > 0.0);
            let (state, other) = if worth(&partner) > worth(&state) { (partner, state) } else { (state, partner) };
            let plan = Queued { origin: Some((state, node.clone())), arm: plan.arm, ..Queued::default() };
            self.urgent.push_back((Action::Merge { state, other }, plan));
        }
    }
}

fn standing(metrics: &Metrics) -> i64 {
    metrics.mended as i64 - metrics.broken as i64
}

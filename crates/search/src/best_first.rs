//! Always takes the cheapest action that it knows of. Cost is the logarithm of how unlikely an action is to lead to
//! the fix: it grows down the list of suspects, with the size of an edit, and with each repeat of a request.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, VecDeque};

use switchback_environment::{Advance, Env, Observation, Outcome, Step};
use switchback_events::{Action, Intent, NodeId, StateId};

use crate::{Policy, Tuning};

/// The most edits in a row that may only get a test further, without mending one.
const MOST_NEAR_MISSES: u32 = 3;
/// Templates find many ways to mend the same tests. The search goes on from this many states that are equally good.
const MOST_EQUALS: usize = 2;
/// Templates are not tried on nodes that are less suspect than this.
const LEAST_SCORE: f64 = 0.03;

pub(crate) struct BestFirst<'a> {
    env: &'a dyn Env,
    tuning: Tuning,
    /// Goes before all else.
    urgent: VecDeque<(Action, Plan)>,
    /// Actions that cost only time, and calls.
    free: Queue,
    calls: Queue,
    under_way: HashMap<Action, Vec<Plan>>,
    branches: HashMap<StateId, Branch>,
    /// The states that templates have mended more tests in and that the search goes on from.
    leaders: Vec<(StateId, usize)>,
    /// Better states that the judge has not seen, best last.
    unjudged: BTreeMap<(usize, Reverse<usize>), StateId>,
    /// The most tests mended by a state that the judge has accepted.
    accepted: usize,
    /// How many steps have ended, and when the next part-fix may take the judge's time.
    steps: usize,
    next_hearing: usize,
    calls_made: usize,
}

/// Why an action is on the agenda.
#[derive(Clone, Default)]
struct Plan {
    cost: f64,
    /// The state and the node that it is about.
    origin: Option<(StateId, NodeId)>,
    /// The call that it is, or came from, and that call's cost: to be repeated if this leads nowhere.
    call: Option<(Action, f64)>,
    /// It is the judging of what looks like a whole fix.
    decisive: bool,
}

/// A state worth going on from.
#[derive(Clone, Default)]
struct Branch {
    cost: f64,
    mended: usize,
    edited: Vec<NodeId>,
    near_misses: u32,
    /// How many of its children have been put on the agenda, and the most that one of them mends.
    children: usize,
    record: usize,
}

/// Cheapest first; of equals, the first to come.
#[derive(Default)]
struct Queue {
    entries: BTreeMap<(i64, usize), (Action, Plan)>,
    serial: usize,
}

impl Queue {
    fn push(&mut self, action: Action, plan: Plan) {
        self.serial += 1;
        self.entries.insert(((plan.cost * 1e6) as i64, self.serial), (action, plan));
    }

    fn pop(&mut self) -> Option<(Action, Plan)> {
        self.entries.pop_first().map(|(_, entry)| entry)
    }
}

impl<'a> BestFirst<'a> {
    pub(crate) fn new(env: &'a dyn Env, tuning: Tuning) -> Self {
        let (free, calls, under_way, leaders, unjudged) = Default::default();
        let urgent = VecDeque::from([(Action::Goto { state: env.base() }, Plan::default())]);
        let branches = HashMap::from([(env.base(), Branch::default())]);
        Self {
            env,
            tuning,
            urgent,
            free,
            calls,
            under_way,
            branches,
            leaders,
            unjudged,
            accepted: 0,
            steps: 0,
            next_hearing: 0,
            calls_made: 0,
        }
    }

    fn plans(&self) -> impl Iterator<Item = &Plan> {
        self.under_way.values().flatten()
    }

    /// Templates get a head start, since they cost nothing. Calls then begin one at a time, as the first is the
    /// likeliest to succeed, and spread over the jobs when they do not.
    fn is_time_to_call(&self) -> bool {
        let head_start = if self.tuning.slow_steps { 12 } else { 200 };
        let is_idle = self.free.entries.is_empty() && self.plans().all(|plan| plan.call.is_some());
        let at_once = (1 + self.calls_made / 4).min(self.tuning.jobs);
        (self.steps >= head_start || is_idle) && self.plans().filter(|plan| plan.call.is_some()).count() < at_once
    }

    fn expand(&mut self, observation: &Observation) {
        let branch = self.branches.get(&observation.state).cloned().unwrap_or_default();
        for action in &observation.actions {
            let (Action::Rewrite { state, node, intent: Intent::Repair, .. } | Action::Rename { state, node, .. }) =
                action
            else {
                continue;
            };
            let Some((rank, suspect)) = observation.suspects.iter().enumerate().find(|(_, it)| it.node == *node) else {
                continue;
            };
            let cost = branch.cost - 1.5 * suspect.score.ln() + 0.4 * (1.0 + rank as f64).ln();
            let origin = Some((*state, node.clone()));
            if self.env.is_metered(action) {
                self.calls
                    .push(action.clone(), Plan { cost, origin, call: Some((action.clone(), cost)), decisive: false });
            } else if matches!(action, Action::Rename { .. }) {
                self.free.push(action.clone(), Plan { cost: branch.cost + 1.0, origin, ..Plan::default() });
            } else if suspect.score >= LEAST_SCORE {
                // Patching a template's patch is how a search ends up fitting the tests and nothing else.
                let again = if branch.edited.contains(node) { 3.0 } else { 0.0 };
                self.free.push(action.clone(), Plan { cost: cost + again, origin, ..Plan::default() });
            }
        }
    }

    /// Asks again later, with the next intent.
    fn repeat(&mut self, plan: &Plan, penalty: f64) {
        let Some((Action::Rewrite { state, node, worker, sample, .. }, cost)) = plan.call.clone() else { return };
        let (sample, cost) = (sample + 1, cost + penalty);
        let action =
            Action::Rewrite { state, node, worker, intent: Intent::ALL[sample as usize % Intent::ALL.len()], sample };
        self.calls.push(action.clone(), Plan { cost, call: Some((action, cost)), ..plan.clone() });
    }

    fn advance(&mut self, advance: &Advance, plan: Plan) {
        let Some(((parent, node), state)) = plan.origin.clone().map(|origin| (origin, advance.state)) else { return };
        let from = self.branches.entry(parent).or_default();
        let (gained, is_record) = (advance.mended > from.mended, advance.mended > from.record);
        let near_misses = if gained { 0 } else { from.near_misses + 1 };
        let is_called = plan.call.is_some();
        let cost = match () {
            // One bug is gone, so the search moves on to the next.
            () if advance.settled && (is_record || !gained) && from.children < 3 => from.cost - 4.0,
            () if is_called => from.cost + if gained { -1.0 } else { 0.5 },
            () => plan.cost + 1.0 + 0.5 * from.children as f64 + if is_record { 0.0 } else { 2.0 },
        };
        from.children += usize::from(advance.remaining > 0);
        from.record = from.record.max(if advance.remaining > 0 { advance.mended } else { 0 });
        let edited = from.edited.iter().cloned().chain([node]).collect();
        self.branches.insert(
            state,
            Branch { cost, mended: advance.mended, edited, near_misses, children: 0, record: advance.mended },
        );

        if advance.remaining == 0 {
            self.urgent.push_back((Action::Submit { state }, Plan { decisive: true, ..plan }));
            return;
        }
        if gained {
            self.unjudged.insert((advance.mended, Reverse(self.steps)), state);
            self.next_hearing = if is_called || advance.settled { 0 } else { self.next_hearing };
        }
        let equals = self.leaders.iter().filter(|(_, mended)| *mended >= advance.mended).count();
        if near_misses <= MOST_NEAR_MISSES && (is_called || !gained || equals < MOST_EQUALS) {
            self.leaders.extend((gained && !is_called).then_some((state, advance.mended)));
            // While a call's state is being studied, no other call is made in its place.
            let call = plan.call.clone().map(|(_, cost)| (Action::Goto { state }, cost));
            let next = (Action::Goto { state }, Plan { cost, call, ..Plan::default() });
            if is_called { self.urgent.push_back(next) } else { self.free.push(next.0, next.1) }
        }
        self.repeat(&plan, 1.0);
    }

    /// The best state that the judge has not seen, if it beats what the judge has accepted.
    fn hearing(&mut self) -> Option<Action> {
        let ((mended, _), state) = self.unjudged.pop_last()?;
        (mended > self.accepted).then_some(Action::Submit { state })
    }
}

impl Policy for BestFirst<'_> {
    fn choose(&mut self, may_call: bool) -> Option<Action> {
        if self.plans().any(|plan| plan.decisive) {
            return None;
        }
        // Part-fixes are judged as the search goes, so that an interruption keeps one, but ever less often.
        let is_judging = self.under_way.keys().any(|action| matches!(action, Action::Submit { .. }));
        let hearing = (self.steps >= self.next_hearing && !is_judging && self.urgent.iter().all(|it| !it.1.decisive))
            .then(|| self.hearing())
            .flatten();
        let (action, plan) = if let Some(action) = hearing {
            self.next_hearing = self.steps * 3 + 100;
            (action, Plan::default())
        } else if let Some(next) = self.urgent.pop_front() {
            next
        } else if let Some(next) = (may_call && self.is_time_to_call()).then(|| self.calls.pop()).flatten() {
            self.calls_made += 1;
            next
        } else {
            self.free.pop()?
        };
        self.under_way.entry(action.clone()).or_default().push(plan);
        Some(action)
    }

    fn learn(&mut self, step: &Step) {
        self.steps += 1;
        let plan = self.under_way.get_mut(&step.action).and_then(Vec::pop).unwrap_or_default();
        self.under_way.retain(|_, plans| !plans.is_empty());
        match (&step.outcome, &step.action) {
            (Outcome::Moved(observation), _) => self.expand(observation),
            // Silence is likely to be repeated, so every other suspect goes first.
            (Outcome::Offers(offers), _) if offers.is_empty() => self.repeat(&plan, 6.0),
            (Outcome::Offers(offers), _) => {
                for offer in offers {
                    let (action, plan) = (
                        Action::Apply { proposal: offer.proposal },
                        Plan { cost: plan.cost + offer.size, ..plan.clone() },
                    );
                    if plan.call.is_some() {
                        self.urgent.push_back((action, plan))
                    } else {
                        self.free.push(action, plan)
                    }
                }
            }
            (Outcome::Asked, _) => self.repeat(&plan, 0.0),
            (Outcome::Slow { retry, promising }, _) => {
                let cost = plan.cost + if *promising { 1.5 } else { 4.0 };
                self.free.push(Action::Apply { proposal: *retry }, Plan { cost, ..plan });
            }
            (Outcome::Advanced(advance), _) => self.advance(advance, plan),
            (Outcome::Partial, Action::Submit { state }) => {
                self.accepted = self.accepted.max(self.branches.get(state).map_or(0, |branch| branch.mended));
                if plan.decisive {
                    // The whole suite showed more to mend than the quick look did.
                    self.urgent.push_back((Action::Goto { state: *state }, Plan::default()));
                }
            }
            (Outcome::Rejected(_), Action::Submit { state }) => {
                self.leaders.retain(|(leader, _)| leader != state);
                self.repeat(&plan, 0.7);
            }
            (Outcome::Invalid(_), _) => self.repeat(&plan, 2.0),
            (Outcome::Failed(_), _) => self.repeat(&plan, 0.7),
            _ => {}
        }
    }

    fn last_word(&mut self) -> Option<Action> {
        let decisive = self.urgent.iter().position(|(_, plan)| plan.decisive).and_then(|at| self.urgent.remove(at));
        decisive.map(|(action, _)| action).or_else(|| self.hearing())
    }
}

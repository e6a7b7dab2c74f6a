//! An environment that answers from the logs of earlier runs, with no worker and no sandbox.

use std::collections::{HashMap, HashSet, VecDeque};

use parking_lot::Mutex;
use switchback_cancel::Cancel;
use switchback_environment::{Env, Outcome, StateObservation, Step};
use switchback_events::{Action, Error, Intent, Result, StateId, Stop};

use crate::{Budget, Policy, Tuning, Value, search};

/// The steps of one or more runs on the same base.
pub struct Recording {
    base: StateId,
    steps: HashMap<Action, Outcome>,
    /// For each request, whatever its intent, the samples in the order in which they were first made.
    samples: Samples,
    metered: HashSet<String>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Replayed {
    pub fixed: bool,
    pub calls: usize,
    /// The actions that no run has taken. They lead nowhere.
    pub unrecorded: usize,
}

impl Recording {
    pub fn new(base: StateId) -> Self {
        Self { base, steps: HashMap::new(), samples: HashMap::new(), metered: HashSet::new() }
    }

    pub fn add(&mut self, action: Action, outcome: Outcome) {
        match &outcome {
            Outcome::Cancelled | Outcome::Slow { .. } | Outcome::Unaffordable | Outcome::Broken(_) => return,
            Outcome::Repeat if self.steps.contains_key(&action) => return,
            Outcome::Leads(leads) => self.metered.extend(
                leads.iter().filter(|it| it.tier.is_some()).filter_map(|it| request(&it.action)).map(|it| it.1),
            ),
            _ => {}
        }
        if let Some((request, _)) = request(&action).filter(|_| !self.steps.contains_key(&action)) {
            self.samples.entry(request).or_default().push_back(action.clone());
        }
        self.steps.insert(action, outcome);
    }

    /// What a search of one job would have made of the same answers.
    pub fn replay(&self, policy: &'static Policy, value: Value, calls: usize) -> Result<Replayed> {
        let replay =
            Replay { recording: self, spent: Mutex::new((self.samples.clone(), HashSet::new(), Replayed::default())) };
        let budget = Budget { looking: Cancel::default(), deadline: Cancel::default(), calls };
        let stop = search(&replay, policy, value, &budget, Tuning { jobs: 1, slow_steps: false })?;
        Ok(Replayed { fixed: stop == Stop::Fixed, ..replay.spent.lock().2 })
    }
}

/// The first sample of the request that an action is a sample of, and its worker.
fn request(action: &Action) -> Option<(Action, String)> {
    let mut first = action.clone();
    match &mut first {
        Action::Rewrite { intent, sample, .. } => {
            *intent = Intent::Repair;
            *sample = 0;
        }
        Action::Diagnose { sample, .. } => *sample = 0,
        _ => {}
    }
    let (Action::Rewrite { worker, .. } | Action::Diagnose { worker, .. }) = action else { return None };
    Some((first, worker.clone()))
}

struct Replay<'a> {
    recording: &'a Recording,
    /// The samples that are left, and the proposals that have been applied.
    spent: Mutex<(Samples, HashSet<Action>, Replayed)>,
}

type Samples = HashMap<Action, VecDeque<Action>>;

impl Env for Replay<'_> {
    fn base(&self) -> StateId {
        self.recording.base
    }

    fn observe(&self) -> Result<StateObservation> {
        Err(Error::new("a recording holds no observations"))
    }

    fn step(&self, action: &Action, _: &Cancel) -> Result<Step> {
        let (samples, applied, counts) = &mut *self.spent.lock();
        let taken = request(action).map_or(Some(action.clone()), |(request, _)| {
            let left = samples.get_mut(&request)?;
            left.remove(left.iter().position(|it| it == action).unwrap_or(0))
        });
        let outcome = match (taken.and_then(|it| self.recording.steps.get(&it)), action) {
            (_, Action::Finish { .. }) => Outcome::Fixed,
            (_, Action::Apply { .. }) if !applied.insert(action.clone()) => Outcome::Repeat,
            (Some(outcome), _) => outcome.clone(),
            (None, _) => {
                counts.unrecorded += 1;
                Outcome::Invalid("not recorded".into())
            }
        };
        counts.calls += usize::from(self.is_metered(action));
        Ok(Step { action: action.clone(), outcome, reward: 0.0 })
    }

    fn is_metered(&self, action: &Action) -> bool {
        request(action).is_some_and(|(_, worker)| self.recording.metered.contains(&worker))
    }
}

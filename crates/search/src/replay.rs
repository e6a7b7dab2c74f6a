//! An environment that answers from the logs of earlier runs, with no worker and no sandbox.

use std::collections::{HashMap, HashSet, VecDeque};

use parking_lot::Mutex;
use switchback_cancel::Cancel;
use switchback_environment::{Env, Outcome, Reward, StateObservation, Step};
use switchback_events::{Action, Intent, StateId, Stop};
use switchback_hints::{Error, Result};

use crate::{Budget, Policy, Tuning, Value, search};

/// The steps of one or more runs on the same base.
pub struct Recording {
    base: StateId,
    steps: HashMap<Action, (Outcome, Reward)>,
    /// The samples of each request, whatever their intent, in the order in which they were first made.
    samples: Samples,
    metered: HashSet<String>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Replayed {
    pub fixed: bool,
    pub calls: usize,
    /// How many actions no recorded run had taken. They are treated as invalid.
    pub unrecorded: usize,
}

impl Recording {
    pub fn new(base: StateId) -> Self {
        Self { base, steps: HashMap::new(), samples: HashMap::new(), metered: HashSet::new() }
    }

    pub fn add(&mut self, action: Action, outcome: Outcome, reward: f64) {
        match &outcome {
            Outcome::Cancelled | Outcome::Slow { .. } | Outcome::Unaffordable | Outcome::Broken(_) => return,
            Outcome::Repeat if self.steps.contains_key(&action) => return,
            Outcome::Candidates(candidates) => self.metered.extend(
                candidates
                    .iter()
                    .filter(|candidate| candidate.tier.is_some())
                    .filter_map(|candidate| request(&candidate.action))
                    .map(|(_, worker)| worker),
            ),
            _ => {}
        }
        if let Some((request, _)) = request(&action).filter(|_| !self.steps.contains_key(&action)) {
            self.samples.entry(request).or_default().push_back(action.clone());
        }
        let reward = Reward::recorded(&outcome, reward);
        self.steps.insert(action, (outcome, reward));
    }

    /// Runs a single-job search against the recorded answers, with a budget of `calls`.
    pub fn replay(&self, policy: &'static Policy, value: Value, calls: usize) -> Result<Replayed> {
        let replay = Replay {
            recording: self,
            progress: Mutex::new(ReplayProgress {
                samples: self.samples.clone(),
                applied: HashSet::new(),
                counts: Replayed::default(),
            }),
        };
        let budget = Budget { looking: Cancel::default(), deadline: Cancel::default(), calls };
        let stop = search(&replay, policy, value, &budget, Tuning::new(1, false))?;
        Ok(Replayed { fixed: stop == Stop::Fixed, ..replay.progress.lock().counts })
    }
}

/// The key that all samples of an action's request share, which is its first sample, and the worker's name. `None` if
/// the action is not a request to a worker.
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
    progress: Mutex<ReplayProgress>,
}

struct ReplayProgress {
    /// The samples that are left.
    samples: Samples,
    applied: HashSet<Action>,
    counts: Replayed,
}

type Samples = HashMap<Action, VecDeque<Action>>;

impl Env for Replay<'_> {
    fn base(&self) -> StateId {
        self.recording.base
    }

    fn observe(&self, state: StateId) -> Result<StateObservation> {
        match self.recording.steps.get(&Action::Goto { state }) {
            Some((Outcome::Candidates(candidates), _)) => {
                Ok(StateObservation::of_candidates(state, candidates.clone()))
            }
            _ => Err(Error::new("no recorded run has gone to that state")),
        }
    }

    fn step(&self, action: &Action, _: &Cancel) -> Result<Step> {
        let ReplayProgress { samples, applied, counts } = &mut *self.progress.lock();
        let taken = request(action).map_or(Some(action.clone()), |(request, _)| {
            let left = samples.get_mut(&request)?;
            left.remove(left.iter().position(|sample| sample == action).unwrap_or(0))
        });
        let unpaid = |outcome: Outcome| (Reward::new(&outcome, 0.0), outcome);
        let (reward, outcome) = match (taken.and_then(|taken| self.recording.steps.get(&taken)), action) {
            (_, Action::Finish { .. }) => unpaid(Outcome::Fixed),
            (_, Action::Apply { .. }) if !applied.insert(action.clone()) => unpaid(Outcome::Repeat),
            (Some((Outcome::Candidates(_), _)), Action::Goto { .. }) => unpaid(Outcome::Arrived),
            (Some((outcome, reward)), _) => (*reward, outcome.clone()),
            (None, _) => {
                counts.unrecorded += 1;
                unpaid(Outcome::Invalid("not recorded".into()))
            }
        };
        counts.calls += usize::from(self.is_metered(action));
        Ok(Step { action: action.clone(), outcome, reward })
    }

    fn is_metered(&self, action: &Action) -> bool {
        request(action).is_some_and(|(_, worker)| self.recording.metered.contains(&worker))
    }
}

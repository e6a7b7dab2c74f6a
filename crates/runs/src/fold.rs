//! Folds a run's events into a [`Run`]. Live progress, the result and `show` all come from here.

use std::time::Duration;

use switchback_events::{
    AcceptedState, Action, Event, NodeId, Phase, RedResult, Remedy, StateId, Stop, Subject, Waiting,
};
use switchback_hints::Result;
use switchback_state::patch;
use switchback_store::{Events, RunEntry, Store};

use crate::{Place, RedTest, Run, Status};

/// A run, as far as its events have been read.
pub struct RunFold {
    pub run: Run,
    /// The state of the work tree that the search started from.
    start: Option<StateId>,
    /// Whether the latest process of the run has yet to measure its baseline.
    is_starting: bool,
}

impl RunFold {
    pub(crate) fn new(entry: &RunEntry) -> Self {
        Self { run: Run::new(entry), start: None, is_starting: true }
    }

    /// Reads a run's log up to its last event.
    pub fn read(store: &Store, entry: &RunEntry, events: Events) -> Result<Self> {
        // Check this first, so that a run that ends meanwhile is not mistaken for a killed one.
        let is_alive = store.is_running(entry);
        let mut fold = Self::new(entry);
        store.replay(entry, events, &mut |elapsed, event| fold.absorb(elapsed, event))?;
        fold.settle(is_alive);
        Ok(fold)
    }

    /// Marks the run as interrupted if its log has not ended and no process is writing it.
    pub(crate) fn settle(&mut self, is_alive: bool) {
        if self.run.status == Status::Running && !is_alive {
            self.run.status = Status::Interrupted;
        }
    }

    pub fn absorb(&mut self, elapsed: Duration, event: Event) {
        let run = &mut self.run;
        run.stats.seconds = elapsed.as_secs_f64();
        match event {
            Event::Started { workers, options, .. } => {
                run.workers = workers;
                run.record.options = serde_json::from_value(options).ok();
            }
            Event::Resumed { options } => {
                self.is_starting = true;
                run.record.options = serde_json::from_value(options).ok();
                run.reopen();
            }
            Event::Planned { path, checkpoints } => {
                run.plan = Some(path);
                run.record.checkpoints.planned = checkpoints;
                run.checkpoints = run.record.checkpoints.list();
            }
            Event::Solved(solution) => {
                run.remaining.clear();
                run.record.checkpoints.solutions.push(solution);
            }
            Event::Standing { checkpoints } => {
                run.record.checkpoints.finished_ids = checkpoints;
                run.checkpoints = run.record.checkpoints.list();
            }
            Event::Blocked { checkpoint, why, red } => {
                run.remaining = red_tests(red);
                run.record.checkpoints.blocked = Some((checkpoint, why));
                run.checkpoints = run.record.checkpoints.list();
            }
            Event::Waiting(waiting) => run.waiting = Some(waiting),
            Event::Decided(decision) => {
                if decision.about == Subject::Patch {
                    run.status = if decision.approved { Status::Fixed } else { Status::NotFixed };
                }
                run.waiting = None;
                run.decisions.push(decision);
            }
            Event::Healed(healing) => run.heal = Some(healing),
            Event::Applied { .. } => {}
            Event::Phase { phase } => run.enter(phase),
            Event::Baseline { state, command, red, .. } => {
                // Drop the patch if the work tree has changed. A build is exempt, since it judges its checkpoints
                // again.
                if self.is_starting && run.plan.is_none() && self.start.replace(state) != Some(state) {
                    run.forget_patch();
                }
                self.is_starting = false;
                run.command = command;
                run.remaining = red_tests(red);
            }
            Event::Suspects { nodes, .. } => {
                for ranked in nodes {
                    let place = run.place(&ranked.node);
                    if place.why.is_empty() {
                        place.score = ranked.score;
                        place.why = ranked.why;
                    }
                }
            }
            Event::Called { node, tokens, cost, fault, cached, .. } => {
                run.place(&node).worker_calls += 1;
                run.stats.cached_calls += usize::from(cached);
                run.stats.worker_calls += usize::from(!cached);
                run.stats.tokens += tokens;
                run.stats.cost = run.stats.cost.zip(cost).map(|(before, more)| before + more);
                if let Some(fault) = fault.filter(|fault| run.faults.iter().all(|known| known.message != fault.message))
                {
                    run.faults.push(fault.into());
                }
            }
            Event::Tested { node, cached, .. } => {
                run.place(&node).candidates += 1;
                run.stats.cached += usize::from(cached);
                run.stats.candidates += usize::from(!cached);
            }
            Event::Step { action, .. } => run.count_step(action),
            Event::Closest { text, .. } => run.closest = Some(text),
            Event::Best(best) => run.take_patch(best),
            Event::Note { text } => {
                if !run.notes.contains(&text) {
                    run.notes.push(text);
                }
            }
            Event::Finished { stop, branch } => run.finish(stop, branch),
            Event::Failed { error } => {
                run.status = Status::Error;
                run.error = Some(error.into());
            }
        }
    }
}

fn red_tests(results: Vec<RedResult>) -> Vec<RedTest> {
    results.into_iter().map(|red| RedTest { test: red.test.to_string(), message: red.message }).collect()
}

impl Run {
    fn enter(&mut self, phase: Phase) {
        self.phase = phase.to_string();
        self.record.phase = phase;
    }

    fn reopen(&mut self) {
        self.enter(Phase::default());
        self.status = Status::Running;
        self.stop = None;
        self.error = None;
        self.waiting = None;
        self.heal = None;
        self.record.checkpoints.blocked = None;
    }

    fn count_step(&mut self, action: Action) {
        self.stats.steps += 1;
        let is_judging = self.record.phase == Phase::Judging;
        match action {
            Action::Rewrite { node, .. } if !is_judging => self.enter(Phase::TryingEdits(Some(node))),
            Action::Submit { .. } if is_judging => self.enter(Phase::TryingEdits(None)),
            _ => {}
        }
    }

    fn take_patch(&mut self, best: AcceptedState) {
        let is_for_review = self.plan.is_none() && best.remaining.is_empty() && !best.findings.is_empty();
        self.waiting = is_for_review.then(|| Waiting::new(Subject::Patch, best.state.0, "the patch".into()));
        self.findings = best.findings;
        self.checked = best.checked;
        self.noted = best.notes;
        self.evidence = best.evidence;
        self.unchecked = best.unchecked.iter().map(ToString::to_string).collect();
        self.record.unchecked = best.unchecked;
        self.patch = patch::text(&best.files);
        self.files = best.files.iter().map(|file| file.path.to_string()).collect();
        self.mended = best.mended.iter().map(ToString::to_string).collect();
        self.remaining = red_tests(best.remaining);
        self.record.judged = Some(best.state);
        self.record.changes = best.files;
    }

    /// Clears the patch and its verdict, which hold only for the tree that they were judged on.
    fn forget_patch(&mut self) {
        self.record.judged = None;
        self.record.changes.clear();
        self.branch = None;
        self.closest = None;
        self.patch.clear();
        self.files.clear();
        self.mended.clear();
        self.findings.clear();
        self.checked.clear();
        self.noted.clear();
        self.evidence = Default::default();
        self.unchecked.clear();
        self.record.unchecked.clear();
    }

    fn finish(&mut self, stop: Stop, branch: Option<String>) {
        self.status = self.final_status(stop);
        self.stop = Some(stop);
        self.branch = branch.or(self.branch.take());
        if self.status == Status::Fixed {
            self.closest = None;
        }
    }

    fn final_status(&self, stop: Stop) -> Status {
        let has_result = !self.record.changes.is_empty() || !self.record.checkpoints.finished_ids.is_empty();
        let is_whole = if self.plan.is_some() { stop == Stop::Fixed } else { self.remaining.is_empty() };
        let is_revert = self.heal.as_ref().and_then(|healing| healing.remedy).is_some_and(Remedy::is_revert);
        match stop {
            Stop::Waiting => Status::Review,
            Stop::Planned => Status::Planned,
            _ if is_revert => Status::Reverted,
            Stop::NothingToFix if !has_result => Status::NothingToFix,
            _ if !has_result => Status::NotFixed,
            _ if !is_whole => Status::Partial,
            _ if !self.findings.is_empty() => Status::Review,
            _ => Status::Fixed,
        }
    }

    /// The entry of [`Run::looked`] for a node. It is added if there is none.
    fn place(&mut self, node: &NodeId) -> &mut Place {
        let known = self.looked.iter().position(|place| node.path == *place.path && place.symbol == node.symbol);
        let index = known.unwrap_or(self.looked.len());
        if known.is_none() {
            self.looked.push(Place {
                path: node.path.to_string(),
                symbol: node.symbol.clone(),
                score: 0.0,
                why: String::new(),
                candidates: 0,
                worker_calls: 0,
            });
        }
        &mut self.looked[index]
    }
}

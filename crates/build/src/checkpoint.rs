//! Builds one checkpoint: red tests are written and frozen, a search makes them green, and refactoring clears the debt.

mod red_tests;

use std::collections::HashMap;

use parking_lot::Mutex;
use switchback_environment::Assignment;
use switchback_events::{AcceptedState, Digest, Event, Finding, Phase, RepoPathBuf, Severity, Solution, Stop, TestId};
use switchback_hints::Result;
use switchback_judge::{GATES, Gate, Judge, StateVerdict};
use switchback_perception::CodeIndex;
use switchback_runners::Suite;
use switchback_sandbox::Sandbox;
use switchback_session::{SearchInputs, Session};
use switchback_state::State;
use switchback_text as text;

use crate::checkpoints::FinishedCheckpoint;
use crate::obstacle::{ClosestAttempt, Obstacle};
use crate::plan::PlanStep;
use crate::refactor::{StateWithDebt, refactor};

/// The fewest and the most worker calls for one try at a checkpoint. Within these, it gets its share of the calls left.
const CALLS: (usize, usize) = (10, 24);
/// The most worker calls for one search for a refactoring.
const REFACTORING_CALLS: usize = 4;

/// The state that all the checkpoints of one build share.
pub(crate) struct BuildContext<'a> {
    session: &'a Session<'a>,
    suite: &'a Suite,
    index: &'a CodeIndex,
    agent_sandbox: Option<Sandbox>,
    /// The plan's path, if it is in the repository. The file is left out of a state's hash, so editing it changes
    /// nothing.
    plan: Option<String>,
    /// An example source path, which identifies the language of the build.
    example: Option<RepoPathBuf>,
    /// The path and text of each checkpoint's tests.
    tests: Mutex<HashMap<Digest, (RepoPathBuf, String)>>,
    memory: Mutex<SearchRecord>,
}

#[derive(Default)]
struct SearchRecord {
    /// How many worker calls each checkpoint has used.
    calls: HashMap<Digest, usize>,
    /// The best accepted state that the current search has reported.
    best: Option<AcceptedState>,
    closest: Option<ClosestAttempt>,
    is_short_of_money: bool,
}

impl<'a> BuildContext<'a> {
    pub(crate) fn new(
        session: &'a Session<'a>,
        suite: &'a Suite,
        index: &'a CodeIndex,
        agent_sandbox: Option<Sandbox>,
        plan: Option<String>,
        example: Option<RepoPathBuf>,
    ) -> Self {
        Self { session, suite, index, agent_sandbox, plan, example, tests: Mutex::default(), memory: Mutex::default() }
    }

    pub(crate) fn spent_budget(&self) -> Option<Stop> {
        let is_metered = self.session.workers.iter().any(|worker| worker.is_metered());
        let ends = [
            (self.session.deadline.is_cancelled(), Stop::OutOfTime),
            (self.memory.lock().is_short_of_money, Stop::OutOfMoney),
            (is_metered && self.session.calls_left() == 0, Stop::OutOfCalls),
        ];
        ends.into_iter().find(|(is_reached, _)| *is_reached).map(|(_, stop)| stop)
    }

    /// The checkpoints that an earlier process finished, if the user has since applied them to the work tree.
    pub(crate) fn applied(&self, steps: &[PlanStep]) -> Result<Vec<FinishedCheckpoint>> {
        let run = self.session.log.run().clone();
        let state = State::of(self.suite.base().base().clone());
        let is_there = !run.record.changes.is_empty()
            && run.record.changes.iter().all(|change| state.read(&change.path).as_deref() == change.result());
        let finished = run
            .record
            .checkpoints
            .finished()
            .zip(steps)
            .take_while(|(solution, step)| is_there && solution.checkpoint == step.key());
        let finished_checkpoint = |(old, _): (&Solution, _)| {
            let solution =
                Solution { state: self.state_digest(&state), files: Vec::new(), findings: Vec::new(), ..old.clone() };
            self.session
                .log
                .append(Event::Solved(solution.clone()))
                .map(|()| FinishedCheckpoint { solution, state: state.clone() })
        };
        finished.map(finished_checkpoint).collect()
    }

    /// Builds one checkpoint on top of `from`, or returns the obstacle that blocks it. `brief` is all that workers are
    /// told about it, `spent` holds solutions not to repeat, and `left` counts the remaining checkpoints, including
    /// this one.
    pub(crate) fn build_checkpoint(
        &self,
        step: &PlanStep,
        brief: &str,
        from: Option<&FinishedCheckpoint>,
        spent: &[State],
        left: usize,
    ) -> Result<Result<FinishedCheckpoint, Obstacle>> {
        let session = self.session;
        let key = step.key();
        let run = self.session.log.run().clone();
        let (before, start) = match from {
            Some(finished_checkpoint) => (finished_checkpoint.state.clone(), &finished_checkpoint.state),
            None => (State::of(self.suite.base().base().clone()), self.suite.base()),
        };
        let mut assignment = Assignment { spent: spent.to_vec(), ..Assignment::default() };
        let mut brief = brief.to_owned();
        let mut known = Vec::new();
        for solution in run.record.checkpoints.solutions.iter().rev().filter(|solution| solution.checkpoint == key) {
            let Some(state) = before.changed(&solution.files) else { continue };
            if let Some(no) = run
                .decisions
                .iter()
                .rfind(|decision| decision.state == solution.state)
                .filter(|decision| !decision.approved)
            {
                brief += &format!("A reviewer requires: {}\n", no.reason);
                assignment.spent.push(state);
            } else if assignment.spent.iter().all(|spent| spent.id() != state.id()) {
                if solution.state == self.state_digest(&state) || solution.files.is_empty() {
                    return Ok(Ok(FinishedCheckpoint { solution: solution.clone(), state }));
                }
                known.push(state);
            }
            let test = solution.files.iter().find(|file| solution.tests.contains(&file.path));
            if let Some(test) = test {
                self.tests.lock().entry(key).or_insert((test.path.clone(), text::decode(&test.after)));
            }
        }
        let log = |event| self.log(event);
        let worker_calls = &session.worker_calls(start.base(), &log);
        let red = match self.red_baseline(step, &brief, start, &mut assignment, worker_calls)? {
            Ok(red) => red,
            Err(why) => return Ok(Err(Obstacle::before_any_code(why))),
        };
        session.log.baseline(self.suite, &red)?;
        let test_layout = session.test_layout(&red)?;
        let rules = session.config.rules();
        if step.files.is_empty() {
            assignment.files =
                crate::scaffold::files_for(&red, &assignment.tests, self.example.as_deref().unwrap_or_default());
            assignment.files.retain(|path| test_layout.objection(path).is_none());
        }
        let is_set_aside = |gate: &Gate| gate.finds_debt() || gate.asks_a_person();
        let lenient = rules.only(|gate| !is_set_aside(gate));
        let of_debt = rules.only(Gate::finds_debt);
        let judge = &Judge::new(self.suite, &red, &test_layout, &lenient);
        let cancel = &session.deadline;
        let last_call =
            session.calls_left().saturating_sub((session.calls_left() / (left + 1)).clamp(CALLS.0, CALLS.1));
        let allowed = || session.calls_left().saturating_sub(last_call);
        let mut unpaid = Vec::new();
        self.memory.lock().closest = None;
        self.memory.lock().best = None;
        loop {
            let agent_sandbox = self.agent_sandbox.as_ref();
            let had = session.calls_left();
            let inputs = SearchInputs {
                other_tests: None,
                judge,
                index: self.index,
                worker_calls,
                agent_sandbox,
                text: &brief,
                assignment: Some(&assignment),
            };
            let used = self.memory.lock().calls.get(&key).copied().unwrap_or(assignment.spent.len());
            worker_calls.count_samples_from(used as u32);
            let best = match known.pop().map(|state| judge.verdict(&state, cancel)).transpose()? {
                Some(StateVerdict::Accepted(best) | StateVerdict::Review(best)) if best.remaining.is_empty() => {
                    Some(best)
                }
                Some(_) => continue,
                None if allowed() == 0 && !unpaid.is_empty() => None,
                None => {
                    let time = session.time_left() / left.min(2) as u32;
                    self.memory.lock().is_short_of_money |=
                        inputs.search(session, allowed(), time, cancel)? == Stop::OutOfMoney;
                    self.memory.lock().best.take()
                }
            };
            let whole = best.clone().filter(|best| best.remaining.is_empty());
            let Some((best, state)) =
                whole.and_then(|whole| Some((whole.clone(), with_files(self.suite, &red.state, &whole)?)))
            else {
                *self.memory.lock().calls.entry(key).or_insert(used) += had - session.calls_left();
                let closest = self.memory.lock().closest.take();
                return Ok(Err(Obstacle::of_search(
                    &red,
                    &assignment.tests,
                    best,
                    closest,
                    &unpaid,
                    &self.keep_tests(step)?,
                )));
            };
            let debt = judge.findings(&state, &of_debt, cancel)?;
            if let Some(finding) = debt.first() {
                session.log.append(Event::Phase { phase: Phase::Refactoring(finding.message.clone()) })?;
            }
            let calls = REFACTORING_CALLS.min(session.calls_left());
            let held = refactor(
                &inputs.parts(session),
                &of_debt,
                StateWithDebt { state: state.clone(), best, debt },
                calls,
                cancel,
            )?;
            *self.memory.lock().calls.entry(key).or_insert(used) += had - session.calls_left();
            let asked = judge.findings(&held.state, &rules.only(Gate::asks_a_person), cancel)?;
            let findings: Vec<Finding> = [held.debt, held.best.findings.clone(), asked].concat();
            let is_spent = assignment.spent.iter().any(|spent| spent.id() == held.state.id());
            if findings.iter().all(|finding| finding.severity == Severity::Review)
                && !is_spent
                && !cancel.is_cancelled()
            {
                let from = held.best.from.or(Some(held.best.state));
                let files = before.changes_to(&held.state);
                let AcceptedState { mut mended, mut checked, mut unchecked, evidence, notes, .. } = held.best;
                // Later checkpoints move the lines that the evidence is about, so it is kept as text.
                checked.extend([evidence.behaviour_lines(), evidence.testing_lines()].concat());
                checked.extend(notes.iter().map(|note| format!("but {}", note.summary())));
                let is_group = |id: &TestId| red.report.tests.get(id).is_some_and(|result| result.group);
                mended.retain(|id| !is_group(id));
                unchecked.retain(|item| !GATES.iter().any(|gate| is_set_aside(gate) && gate.name == item.gate));
                let state = self.state_digest(&held.state);
                let tests = assignment.tests;
                let solution =
                    Solution { checkpoint: key, state, files, tests, mended, checked, findings, from, unchecked };
                session.log.append(Event::Solved(solution.clone()))?;
                return Ok(Ok(FinishedCheckpoint { solution, state: held.state }));
            }
            let debts = findings.iter().filter(|finding| Gate::of(finding).is_some_and(is_set_aside));
            unpaid = debts
                .map(|finding| finding.message.clone())
                .chain(is_spent.then(|| "it had been tried before".into()))
                .collect();
            session.log.note(format!(
                "a solution of \"{}\" was dropped: {}",
                step.title,
                text::list_truncated(&unpaid)
            ))?;
            assignment.spent.extend([state, held.state]);
        }
    }

    /// Logs a search's event. Its best and closest states are kept in memory instead, since they are not the result of
    /// the whole build.
    fn log(&self, event: Event) -> Result<()> {
        match event {
            Event::Best(best) => self.memory.lock().best = Some(best),
            Event::Closest { text, breaks_tests, .. } => {
                self.memory.lock().closest = Some(ClosestAttempt { text, breaks_tests })
            }
            event => self.session.log.append(event)?,
        }
        Ok(())
    }

    fn state_digest(&self, state: &State) -> Digest {
        state.content_of(|entry| entry.listed && entry.path.to_str() != self.plan.as_deref())
    }
}

/// Rebuilds the state that the judge accepted, as a descendant of `start`, where the search began.
fn with_files(suite: &Suite, start: &State, best: &AcceptedState) -> Option<State> {
    let whole = suite.base().changed(&best.files)?;
    start.changed(&start.changes_to(&whole))
}

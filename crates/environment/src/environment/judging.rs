//! Submits states to the judge, and then shrinks and formats the accepted fix.

use std::cmp::Reverse;
use std::time::Duration;

use switchback_cancel::Cancel;
use switchback_events::{AcceptedState, Event, Finding, Phase, RepoPath, Severity, StateId};
use switchback_hints::Result;
use switchback_judge::{BEHAVIOUR, Choice, RESULTS, StateVerdict};
use switchback_polish::{format, shrink};
use switchback_runners::TimeLimit;
use switchback_state::State;
use switchback_text as text;

use super::{Environment, HiddenTests, KnownState, OtherResults, Refusal};
use crate::Outcome;
use crate::request::describe;
use crate::screen::{ScreenedState, Screening};

/// How good a result is. A later variant outranks an earlier one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    /// It mends so many tests.
    Partial(usize),
    ForReview,
    /// A complete fix, with the number of the other tests that it fails.
    Whole(Reverse<usize>),
}

impl Default for Rank {
    fn default() -> Self {
        Self::Partial(0)
    }
}

const MOST_RIVALS: usize = 4;

/// A form of the fix, and the tested state that it was made from.
type Form = (State, StateId);

impl Environment<'_> {
    /// Asks the judge about a state. Returns the outcome and, if it is accepted, the share of the red tests that it
    /// mends.
    pub(super) fn submit(&self, state: &State, known: &KnownState, cancel: &Cancel) -> Result<(Outcome, f64)> {
        self.log(Event::Phase { phase: Phase::Judging })?;
        let verdict = match self.parts.hidden_tests {
            None => self.parts.judge.verdict(state, cancel)?,
            Some(HiddenTests { files, judge }) => match judge.verdict(&state.with(files.clone()), cancel)? {
                // The judge's reasons may quote a hidden test.
                StateVerdict::Review(_) | StateVerdict::Rejected(_) => StateVerdict::Rejected(String::new()),
                verdict => verdict,
            },
        };
        let verdict = self.without_stray_steps(state, verdict, cancel)?;
        if matches!(verdict, StateVerdict::Rejected(_) | StateVerdict::Review(_)) {
            let mut tree = self.tree.lock();
            tree.whole.retain(|whole| whole.id() != state.id());
            // The objection may be to a comment, so a state of the same shape is worth testing.
            tree.shapes.retain(|_, first| *first != state.id());
        }
        match verdict {
            StateVerdict::Undecided => Ok((Outcome::Cancelled, 0.0)),
            StateVerdict::Rejected(why) => {
                self.tree.lock().most_mended_unaccepted.take_if(|most| *most <= known.mended);
                let text = format!("{}: the judge rejected it, because {why}", known.story);
                self.came_close(state.id(), known.mended, text, false)?;
                self.tree.lock().refusals.insert(state.id(), Refusal { text: why.clone(), is_green: false });
                Ok((Outcome::Rejected(why), 0.0))
            }
            // A state that needs review is the result only if nothing better turns up, so the search goes on.
            StateVerdict::Review(best) => {
                let why = text::list_truncated(best.findings.iter().map(|finding| &finding.message));
                let is_green = best.remaining.is_empty();
                self.tree.lock().refusals.insert(state.id(), Refusal { text: describe(&best.findings), is_green });
                if !is_green {
                    return Ok((Outcome::Rejected(why), 0.0));
                }
                self.keep_if_best(Rank::ForReview, best)?;
                Ok((Outcome::Review(why), 0.0))
            }
            StateVerdict::Accepted(best) if best.remaining.is_empty() => self.accept(state, best, cancel),
            StateVerdict::Accepted(best) => {
                let mended = best.mended.len();
                let share = mended as f64 / (mended + best.remaining.len()) as f64;
                self.keep_if_best(Rank::Partial(mended), best)?;
                Ok((Outcome::Partial, share))
            }
        }
    }

    /// Keeps a complete fix. If other tests of the issue fail with it, the search goes on for a better one.
    fn accept(&self, state: &State, mut fix: AcceptedState, cancel: &Cancel) -> Result<(Outcome, f64)> {
        let others = self.other_results(state, cancel)?;
        others.add_to(&mut fix);
        let rank = others.rank();
        self.keep_if_best(rank, fix)?;
        let Some(failure) = others.failures.first() else { return Ok((Outcome::Fixed, 1.0)) };
        let text = format!("Another test was written for the issue. It may be wrong, but {failure}");
        self.tree.lock().refusals.insert(state.id(), Refusal { text, is_green: true });
        let why = failure.lines().next().unwrap_or_default().to_owned();
        Ok((if rank == Rank::ForReview { Outcome::Review(why) } else { Outcome::Disputed(why) }, 0.0))
    }

    fn other_results(&self, state: &State, cancel: &Cancel) -> Result<OtherResults> {
        let Some(tests) = self.parts.other_tests else { return Ok(OtherResults::default()) };
        if let Some(known) = self.tree.lock().other_results.get(&state.id()) {
            return Ok(known.clone());
        }
        let results = tests.run(state, cancel)?;
        if !cancel.is_cancelled() {
            self.tree.lock().other_results.insert(state.id(), results.clone());
        }
        Ok(results)
    }

    /// A step that the tests do not need is a change that none of them pins. If a fix needs review, but is accepted
    /// without such steps, returns that verdict instead.
    fn without_stray_steps(&self, state: &State, verdict: StateVerdict, cancel: &Cancel) -> Result<StateVerdict> {
        let is_stray = |best: &AcceptedState| best.findings.iter().any(|finding| finding.gate == BEHAVIOUR);
        if !matches!(&verdict, StateVerdict::Review(best) if is_stray(best)) || self.parts.assignment.is_some() {
            return Ok(verdict);
        }
        let (small, dropped) = self.shrink(state, cancel)?;
        Ok(match (dropped > 0).then(|| self.parts.judge.verdict(&small, cancel)).transpose()? {
            Some(StateVerdict::Accepted(best)) if best.remaining.is_empty() => {
                StateVerdict::Accepted(AcceptedState { from: Some(state.id()), ..best })
            }
            _ => verdict,
        })
    }

    /// Makes `state` the run's result, unless the current result has at least this `rank`.
    fn keep_if_best(&self, rank: Rank, state: AcceptedState) -> Result<()> {
        let mut tree = self.tree.lock();
        if rank > tree.best_rank {
            tree.best_rank = rank;
            tree.fix = matches!(rank, Rank::Whole(_)).then(|| state.clone());
            self.log(Event::Best(state))?;
        }
        Ok(())
    }

    /// Chooses among the accepted state and its rivals, and shrinks and formats the choice. The accepted state stays
    /// the result unless the judge also accepts the new form.
    pub(super) fn finish(&self, accepted: &State, cancel: &Cancel) -> Result<Outcome> {
        let judge = self.parts.judge;
        let base = &self.parts.judge.baseline.state;
        // A feature may rightly contain more than its tests need, so it is not shrunk.
        let is_feature = self.parts.assignment.is_some();
        let (mut forms, choice) =
            if is_feature { (vec![(accepted.clone(), accepted.id())], None) } else { self.smallest(accepted, cancel)? };
        let own = forms.last().map(|(form, _)| form.id());
        let mut kept = forms.last().map_or(accepted, |(form, _)| form).clone();
        let favourite = forms[0].0.clone();
        forms.insert(0, (format(judge.suite, base, &favourite)?, forms[0].1));
        forms.dedup_by_key(|(form, _)| form.id());
        let mut better = None;
        for (form, from) in forms.iter().take_while(|(form, _)| form.id() != accepted.id() && !cancel.is_cancelled()) {
            // The first reproduction may not need a step that another does.
            let others = self.other_results(form, cancel)?;
            let best_rank = self.tree.lock().best_rank;
            if others.rank() >= best_rank
                && let StateVerdict::Accepted(mut best) = judge.verdict(form, cancel)?
                && best.remaining.is_empty()
            {
                others.add_to(&mut best);
                better = Some(AcceptedState { from: Some(*from), ..best });
                if Some(form.id()) != own {
                    kept = favourite;
                }
                break;
            }
        }
        let choice = choice.map(|choice| match choice.fallback {
            Some(fallback) if Some(kept.id()) == own => *fallback,
            _ => choice,
        });
        let is_checked = !is_feature && self.is_guess(accepted);
        let workaround = || is_checked.then(|| judge.workaround(self.index, &kept)).flatten();
        let doubt = choice.as_ref().and_then(|choice| choice.doubt.clone()).or_else(workaround);
        if let Some(choice) = choice {
            self.parts.worker_calls.note(choice.note)?;
        }
        let doubted = || self.tree.lock().fix.clone().filter(|_| doubt.is_some());
        if let Some(mut best) = better.or_else(doubted) {
            best.findings.extend(doubt);
            self.log(Event::Best(best))?;
        }
        Ok(Outcome::Fixed)
    }

    /// Shrinks the fix by dropping the steps that the tests do not need. If a rival is more trusted, it is shrunk too
    /// and comes first.
    fn smallest(&self, accepted: &State, cancel: &Cancel) -> Result<(Vec<Form>, Option<Choice>)> {
        let soon = cancel.after(Duration::from_secs(20) + self.parts.judge.baseline.report.elapsed * 10);
        self.log(Event::Phase { phase: Phase::Other("making the patch as small as it can be".into()) })?;
        let (small, dropped) = self.shrink(accepted, &soon)?;
        if dropped > 0 {
            let steps = text::count(dropped, "step");
            self.parts
                .worker_calls
                .note(format!("the tests do not need {steps} of the search, so the patch is shrunk"))?;
        }
        let rivals = self.with_rivals(&small, accepted, cancel);
        let Some(choice) = self.parts.judge.choose(&rivals, self.is_guess(accepted), cancel)? else {
            return Ok((vec![(small, accepted.id())], None));
        };
        // A restoration from history was never a state of the search.
        let is_known = self.tree.lock().tested.contains(&choice.state.id());
        let from = if is_known { choice.state.id() } else { accepted.id() };
        let rival = (choice.state.id() != small.id()).then(|| self.shrink(&choice.state, &soon)).transpose()?;
        Ok((rival.map(|(rival, _)| (rival, from)).into_iter().chain([(small, accepted.id())]).collect(), Some(choice)))
    }

    /// Whether a template made some step of a state.
    fn is_guess(&self, state: &State) -> bool {
        state.lineage().any(|step| self.tree.lock().guesses.contains(&step.id()))
    }

    /// `state` without the steps that the tests do not need, and how many those are.
    fn shrink(&self, state: &State, cancel: &Cancel) -> Result<(State, usize)> {
        let base = &self.parts.judge.baseline.state;
        let Some(parent) = self.tree.lock().analyses.get(&base.id()).cloned() else { return Ok((state.clone(), 0)) };
        let passes = |state: &State| {
            let candidate =
                ScreenedState { parent: &parent, node: None, state, first_timeout: Some(TimeLimit::seconds(1, 4)) };
            Ok(!cancel.is_cancelled()
                && matches!(self.look(&candidate, None, cancel)?.0, Screening::Better(it) if it.metrics.remaining == 0))
        };
        shrink(self.index, base, state, &passes)
    }

    /// `small`, the shrunk form of `accepted`, and then the smallest other states that pass as many tests.
    fn with_rivals(&self, small: &State, accepted: &State, cancel: &Cancel) -> Vec<State> {
        let mut others = self.tree.lock().whole.clone();
        let best_rank = self.tree.lock().best_rank;
        others.retain(|other| other.id() != accepted.id() && other.id() != small.id());
        others.sort_by_key(|other| (other.patch_size(), other.id()));
        others.truncate(MOST_RIVALS);
        others.retain(|other| self.other_results(other, cancel).is_ok_and(|results| results.rank() >= best_rank));
        [vec![small.clone()], others].concat()
    }
}

impl OtherResults {
    /// The rank of a complete fix with these results.
    fn rank(&self) -> Rank {
        if self.are_mostly_red() { Rank::ForReview } else { Rank::Whole(Reverse(self.failures.len())) }
    }

    /// Whether most of the tests fail, counting the first, which passes.
    fn are_mostly_red(&self) -> bool {
        self.failures.len() > self.passed + 1
    }

    fn add_to(&self, fix: &mut AcceptedState) {
        if self.passed > 0 {
            fix.checked.push(format!("it passes {} written for the issue", text::count(self.passed, "other test")));
        }
        let (list, severity) = if self.are_mostly_red() {
            (&mut fix.findings, Severity::Review)
        } else {
            (&mut fix.notes, Severity::Note)
        };
        for failure in &self.failures {
            let evidence = failure.lines().next().unwrap_or_default();
            let finding = Finding::new(RepoPath::ROOT, 1, "another test written for the issue still fails", evidence);
            let mut finding = finding.by(RESULTS, "check whether the issue asks for what that test expects");
            finding.severity = severity;
            list.push(finding);
        }
    }
}

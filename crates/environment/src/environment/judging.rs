//! Putting a state before the judge, and making the best of a fix that it has accepted.

use std::time::Duration;

use switchback_events::{Best, Cancel, Event, Result, StateId, lock, text};
use switchback_judge::Verdict;
use switchback_runners::Allowance;
use switchback_state::State;

use super::{Environment, Known};
use crate::Outcome;
use crate::format::format;
use crate::screen::{Candidate, Finding};
use crate::shrink::shrink;

/// The ranks of a whole fix, and of one that needs review: above any partial one.
pub(super) const WHOLE: usize = usize::MAX;
const FOR_REVIEW: usize = WHOLE - 1;
const MOST_RIVALS: usize = 3;

impl Environment<'_> {
    pub(super) fn submit(&self, known: &Known, cancel: &Cancel) -> Result<Outcome> {
        self.log(Event::Phase { text: "judging a patch, which repeats its tests".into() })?;
        let verdict = self.setup.judge.verdict(&known.state, cancel)?;
        if matches!(verdict, Verdict::Rejected(_) | Verdict::Review(_)) {
            let mut tree = lock(&self.tree);
            tree.whole.retain(|it| it.id() != known.state.id());
            // The objection may be to a comment.
            tree.shapes.retain(|_, it| *it != known.state.id());
        }
        Ok(match verdict {
            Verdict::Undecided => Outcome::Cancelled,
            Verdict::Rejected(why) => {
                lock(&self.tree).closest.take_if(|closest| *closest <= known.mended);
                self.came_close(
                    known.state.id(),
                    known.mended,
                    format!("{}: the judge rejected it, because {why}", known.story),
                )?;
                Outcome::Rejected(why)
            }
            // It is the answer only if nothing better turns up, so the search goes on.
            Verdict::Review(best) => {
                let why = text::some(best.findings.iter().map(|it| &it.message));
                let mut tree = lock(&self.tree);
                if best.remaining.is_empty() && tree.best < FOR_REVIEW {
                    tree.best = FOR_REVIEW;
                    self.log(Event::Best(best))?;
                }
                Outcome::Rejected(why)
            }
            Verdict::Accepted(best) => {
                let outcome = if best.remaining.is_empty() { Outcome::Fixed } else { Outcome::Partial };
                let mut tree = lock(&self.tree);
                let rank = if best.remaining.is_empty() { WHOLE } else { best.mended.len() };
                if rank > tree.best {
                    tree.best = rank;
                    self.log(Event::Best(best))?;
                }
                outcome
            }
        })
    }

    /// The accepted state stays the result unless the judge accepts another form of it.
    pub(super) fn finish(&self, accepted: &State, cancel: &Cancel) -> Result<Outcome> {
        let (judge, base) = (self.setup.judge, &self.setup.judge.baseline.state);
        // A feature may well have more than its tests need.
        let mut forms = if self.setup.assignment.is_some() {
            vec![(accepted.clone(), accepted.id())]
        } else {
            self.smallest(accepted, cancel)?
        };
        forms.insert(0, (format(judge.suite, base, &forms[0].0)?, forms[0].1));
        forms.dedup_by_key(|it| it.0.id());
        for (form, from) in forms.iter().take_while(|it| it.0.id() != accepted.id() && !cancel.is_cancelled()) {
            if let Verdict::Accepted(best) = judge.verdict(form, cancel)?
                && best.remaining.is_empty()
            {
                self.log(Event::Best(Best { from: Some(*from), ..best }))?;
                break;
            }
        }
        Ok(Outcome::Fixed)
    }

    /// The most trusted rival of a fix and the fix itself, each without the steps that the tests do not need, and with the
    /// tested state that it is made from.
    fn smallest(&self, accepted: &State, cancel: &Cancel) -> Result<Vec<(State, StateId)>> {
        let (judge, base) = (self.setup.judge, &self.setup.judge.baseline.state);
        let Some(parent) = lock(&self.tree).situations.get(&base.id()).cloned() else {
            return Ok(vec![(accepted.clone(), accepted.id())]);
        };
        let soon = cancel.after(Duration::from_secs(20) + judge.baseline.report.elapsed * 10);
        let passes = |state: &State| {
            let candidate = Candidate { parent: &parent, node: None, state, hurry: Some(Allowance::seconds(1, 4)) };
            Ok(!soon.is_cancelled()
                && matches!(self.look(&candidate, None, &soon)?.0, Finding::Better(it) if it.signs.remaining == 0))
        };
        self.log(Event::Phase { text: "making the patch as small as it can be".into() })?;
        let (small, dropped) = shrink(self.index, base, accepted, &passes)?;
        if dropped > 0 {
            let steps = text::count(dropped, "step");
            self.setup.desk.note(format!("the tests do not need {steps} of the search, so the patch is shrunk"))?;
        }
        let chosen = self.choose(&small, accepted, &soon)?;
        let rival = (chosen.id() != small.id()).then(|| shrink(self.index, base, &chosen, &passes)).transpose()?;
        Ok(rival.map(|(rival, _)| (rival, chosen.id())).into_iter().chain([(small, accepted.id())]).collect())
    }

    /// The most trusted of the states that pass. `small` stands for `accepted`.
    fn choose(&self, small: &State, accepted: &State, cancel: &Cancel) -> Result<State> {
        let mut others = lock(&self.tree).whole.clone();
        others.retain(|it| it.id() != accepted.id() && it.id() != small.id());
        others.sort_by_key(|it| (it.patch_size(), it.id()));
        let states: Vec<_> = [small.clone()].into_iter().chain(others.into_iter().take(MOST_RIVALS)).collect();
        let rivals = self.setup.judge.compare(&states, cancel)?;
        let Some(best) = rivals.first() else { return Ok(small.clone()) };
        let difference = rivals.iter().find_map(|it| it.difference.as_ref());
        let advice = difference
            .map_or("no nearby input was found on which they differ".into(), |it| format!("{it}, so add a test there"));
        self.setup.desk.note(format!("the tests cannot tell {} passing patches apart: {advice}", rivals.len()))?;
        Ok(best.state.clone())
    }
}

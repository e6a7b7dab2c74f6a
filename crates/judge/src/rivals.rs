//! Chooses among several states that pass the same tests, by how each behaves on inputs near the tested ones.

use switchback_cancel::Cancel;
use switchback_events::{Edit, Finding};
use switchback_perception::CodeIndex;
use switchback_runners::{TestPlan, TimeLimit};
use switchback_state::{State, hunks};
use switchback_text as text;

use crate::comparison::{Contest, Disagreement};
use crate::error::Result;
use crate::gates::RIVALS;
use crate::parallel;
use crate::{Judge, JudgeError};

/// How many earlier versions of a file are searched for lines that a fix restores, and how many are tried.
const MOST_VERSIONS: usize = 12;
const MOST_RESTORATIONS: usize = 2;

/// The most trusted of several fixes.
pub struct Choice {
    pub state: State,
    /// What tells the fixes apart, and why this one was chosen.
    pub note: String,
    /// Set if the fixes behave differently, and nothing shows that this is the right one. Only for guesses.
    pub doubt: Option<Finding>,
    /// What holds for the first fix, if `state` is another that behaves differently and the judge does not accept it.
    pub fallback: Option<Box<Choice>>,
}

impl Judge<'_> {
    /// Chooses among `states`, of which the first is known to pass and wins a tie. With `is_guess`, no worker has
    /// reasoned about them. `None` if no other passes.
    pub fn choose(&self, states: &[State], is_guess: bool, cancel: &Cancel) -> Result<Option<Choice>> {
        let baseline = self.baseline;
        let restorations = if is_guess { self.restorations(&states[0]) } else { Vec::new() };
        let timeouts = baseline.timeouts.with_base_limit(TimeLimit::seconds(1, 4));
        let mut passing = vec![&states[0]];
        for state in states.iter().chain(restorations.iter().map(|(_, state)| state)) {
            if passing.iter().all(|known| known.id() != state.id()) && !self.has_findings(state) {
                passing.push(state);
            }
        }
        let rivals = passing.split_off(1);
        let passes = parallel::times(rivals.len(), |number| {
            let report = self.suite.run(rivals[number], &TestPlan::whole(timeouts.clone()), cancel)?;
            let keeps_green = baseline.report.green().all(|id| report.passed(id) || !baseline.keeps(id));
            Ok(baseline.tally(&report).1.is_empty() && keeps_green)
        })?;
        passing.extend(rivals.into_iter().zip(passes).filter(|(_, passes)| *passes).map(|(state, _)| state));
        if cancel.is_cancelled() {
            return Ok(self.uncompared(states, is_guess));
        } else if passing.len() < 2 {
            return Ok(None);
        }
        let plan = TestPlan::whole(baseline.timeouts.clone());
        let contest = Contest {
            suite: self.suite,
            test_layout: self.test_layout,
            base: &baseline.state,
            states: &passing,
            plan,
            cancel,
        };
        let comparison = match contest.compare() {
            Err(JudgeError::Cancelled) => return Ok(self.uncompared(states, is_guess)),
            comparison => comparison?,
        };
        let restored = restorations
            .iter()
            .find_map(|(commit, state)| Some((commit, passing.iter().position(|own| own.id() == state.id())?)));
        let by_support = |one: &usize, other: &usize| comparison.support[*other].total_cmp(&comparison.support[*one]);
        let best = restored.map_or_else(|| (0..passing.len()).min_by(by_support).unwrap_or(0), |(_, side)| side);
        let count = passing.len();
        let start = format!("the tests cannot tell {count} passing patches apart");
        let Some(disagreement) = comparison.disagreements.first() else {
            let note = match comparison.inputs {
                0 => format!("{start}, and they could not be called with other inputs"),
                inputs => format!("{start}, and they give the same on {}", text::count(inputs, "other input")),
            };
            return Ok(Some(Choice { state: passing[best].clone(), note, doubt: None, fallback: None }));
        };
        let reason = restored.map_or(String::new(), |(commit, _)| format!("; this one restores the code of {commit}"));
        let choice = |side: usize, remark: &str, is_doubted: bool| {
            let evidence = describe(disagreement, side);
            let message = format!("this is one of {count} guesses that pass the tests, and they behave differently");
            let doubt = is_doubted.then(|| self.doubt(passing[side], message, &evidence)).flatten();
            let note = format!("{start}: {evidence}, so add a test there{remark}");
            Choice { state: passing[side].clone(), note, doubt, fallback: None }
        };
        let passed_over = "; another looked likelier, but was refused or not judged in time";
        let fallback = (best != 0).then(|| choice(0, passed_over, is_guess).into());
        Ok(Some(Choice { fallback, ..choice(best, &reason, is_guess && restored.is_none()) }))
    }

    /// The first of `states`, for when the time ends before they are compared.
    fn uncompared(&self, states: &[State], is_guess: bool) -> Option<Choice> {
        let (first, rivals) = states.split_first().filter(|(_, rivals)| !rivals.is_empty())?;
        let note = format!("the time ended before the fix was compared with {}", text::count(rivals.len(), "rival"));
        let message = format!("this is one of {} guesses that mend the tests", states.len());
        let doubt = is_guess.then(|| self.doubt(first, message, &note)).flatten();
        Some(Choice { state: first.clone(), note, doubt, fallback: None })
    }

    /// The finding on a template's `fix` that works around a function in several of its callers. One fault in that
    /// function is likelier than one in each caller, unless the callers once were as the fix makes them.
    pub fn workaround(&self, index: &CodeIndex, fix: &State) -> Option<Finding> {
        let base = &self.baseline.state;
        let callee = index.common_callee(base, &base.hunks_to(fix))?;
        if self.restorations(fix).iter().any(|(_, earlier)| earlier.id() == fix.id()) {
            return None;
        }
        let message = format!("these guesses change several callers of `{}`, where the fault may be", callee.symbol);
        self.doubt(fix, message, &format!("each changed line leads to {callee}, which is unchanged"))
    }

    /// A finding of the `rivals` gate, at the first line that `fix` changes.
    fn doubt(&self, fix: &State, message: String, evidence: &str) -> Option<Finding> {
        let base = &self.baseline.state;
        let edit = base.hunks_to(fix).into_iter().next()?;
        let finding = Finding::new(&edit.path, line_of(base, &edit), message, evidence);
        self.standing(&RIVALS, finding.identified_by(&fix.id().0.to_string()))
    }

    /// The base with the lines that `fix` changes put back as earlier commits had them, newest first. Each comes with
    /// that commit.
    fn restorations(&self, fix: &State) -> Vec<(String, State)> {
        let base = &self.baseline.state;
        let edits = base.hunks_to(fix);
        let Some((path, now)) = edits.first().and_then(|edit| Some((&edit.path, base.read(&edit.path)?))) else {
            return Vec::new();
        };
        let mut restorations: Vec<(String, State)> = Vec::new();
        for (commit, then) in base.base().earlier_versions(path, MOST_VERSIONS) {
            let earlier = hunks(path, &now, &then);
            let own = edits.iter().filter(|edit| edit.path == *path);
            let back: Vec<_> = own.filter_map(|edit| restoration(edit, &now, &earlier)).collect();
            let state = base.edit(&back).ok().filter(|_| !back.is_empty());
            let is_new = |state: &State| restorations.iter().all(|(_, known)| known.id() != state.id());
            restorations.extend(state.filter(is_new).map(|state| (commit, state)));
        }
        restorations.truncate(MOST_RESTORATIONS);
        restorations
    }
}

/// The edit that puts back what `earlier` hunks have where `edit` is. It leaves every other line as it is, since a commit
/// may have added code right beside its slip.
fn restoration(edit: &Edit, now: &[u8], earlier: &[Edit]) -> Option<Edit> {
    let hunk = earlier.iter().find(|hunk| hunk.range.start <= edit.range.start && edit.range.end <= hunk.range.end)?;
    if hunk.range == edit.range {
        return Some(hunk.clone());
    }
    let line = now.get(edit.range.clone())?;
    let likeness = |other: &&[u8]| {
        let is_same = |(one, other): &(&u8, &u8)| one == other;
        let start = line.iter().zip(*other).take_while(is_same).count();
        start + line.iter().rev().zip(other.iter().rev()).take_while(is_same).count()
    };
    let likest = hunk.text.split_inclusive(|byte| *byte == b'\n').max_by_key(likeness)?;
    (2 * likeness(&likest) > line.len()).then(|| Edit { text: likest.into(), ..edit.clone() })
}

fn describe(disagreement: &Disagreement, chosen: usize) -> String {
    let (own, party) = &disagreement.outcomes[chosen];
    let other = disagreement.outcomes.iter().find(|(_, other)| other != party).map_or("", |(phrase, _)| phrase);
    format!("`{}` is {own} with this patch, and {other} with another", disagreement.call)
}

fn line_of(state: &State, edit: &Edit) -> usize {
    let bytes = state.read(&edit.path).unwrap_or_default();
    1 + bytes.iter().take(edit.range.start).filter(|byte| **byte == b'\n').count()
}

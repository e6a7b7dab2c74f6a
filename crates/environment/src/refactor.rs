//! Looks for a form of a green state that has less debt, and is still green.

use switchback_events::{Best, Cancel, Finding, NodeId, Result};
use switchback_judge::{Rules, Verdict};
use switchback_state::State;
use switchback_syntax::{Kind, Source};
use switchback_workers::Reply;

use crate::request::{Brief, Purpose};
use crate::{Setup, Situation};

/// A state that the judge has passed, but for its debt.
pub struct Indebted {
    pub state: State,
    pub best: Best,
    pub debt: Vec<Finding>,
}

/// Each call is about the state with the least debt so far. It goes through the findings, through a finding's
/// function and its file, and through the workers. `rules` has the gates that find debt, and `setup` the others.
pub fn refactor(
    setup: &Setup<'_>,
    rules: &Rules,
    mut held: Indebted,
    calls: usize,
    cancel: &Cancel,
) -> Result<Indebted> {
    let Setup { judge, index, desk, text, context_bytes: budget, assignment, .. } = *setup;
    let mut workers: Vec<_> = setup.workers.iter().filter(|it| it.is_metered()).collect();
    let (mut tried, mut silences) = (vec![held.state.id()], 0);
    for sample in 0..calls {
        if held.debt.is_empty() || workers.is_empty() || silences > workers.len() || cancel.is_cancelled() {
            break;
        }
        let (at, finding) = (sample * workers.len() / calls, &held.debt[sample / 2 % held.debt.len()]);
        let function = index.at(&held.state, &finding.path, finding.line).filter(|it| it.node().kind == Kind::Function);
        let file = NodeId { path: finding.path.clone(), symbol: Source::FILE.into(), nth: 0 };
        let node = function.filter(|_| sample % 2 == 0).or_else(|| index.find(&held.state, &file));
        let Some(node) =
            node.filter(|it| !finding.path.is_empty() && judge.guard.is_editable(&finding.path, it.node()))
        else {
            continue;
        };
        let (situation, guests) = (&Situation::new(&held.state), setup.guests.map(|it| (it, judge.guard)));
        let purpose = Purpose::Refactor(&held.debt);
        let brief =
            Brief { index, situation, node: &node, purpose, plan: None, text, budget, asked: &[], guests, assignment };
        let proposal = match desk.brief(&**workers[at], &brief, sample as u32, cancel)?.0 {
            Reply::Fatal(error) => return Err(error),
            Reply::Unaffordable => {
                workers.remove(at);
                continue;
            }
            Reply::Proposals(mut proposals) => proposals.pop(),
            _ => continue,
        };
        silences = if proposal.is_none() { silences + 1 } else { 0 };
        let Some(state) =
            proposal.and_then(|it| held.state.edit(&it.edits).ok()).filter(|it| !tried.contains(&it.id()))
        else {
            continue;
        };
        tried.push(state.id());
        let debt = judge.findings(&state, rules, cancel)?;
        if debt.len() < held.debt.len()
            && let Verdict::Accepted(best) | Verdict::Review(best) = judge.verdict(&state, cancel)?
            && best.remaining.is_empty()
            && best.findings.len() <= held.best.findings.len()
        {
            desk.note(format!("{} was refactored, because {}", node.id(), finding.message))?;
            held = Indebted { state, best: Best { from: held.best.from.or(Some(held.best.state)), ..best }, debt };
        }
    }
    Ok(held)
}

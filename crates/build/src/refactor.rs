//! Refactors a green state so that it has less debt and stays green.

use switchback_cancel::Cancel;
use switchback_environment::EnvironmentParts;
use switchback_events::{AcceptedState, Finding, NodeId, RepoPath};
use switchback_hints::Result;
use switchback_judge::{Rules, StateVerdict};
use switchback_languages::{NodeKind, Source};
use switchback_state::State;
use switchback_workers::Reply;

/// A state that the judge has accepted, apart from its debt.
pub(crate) struct StateWithDebt {
    pub(crate) state: State,
    pub(crate) best: AcceptedState,
    pub(crate) debt: Vec<Finding>,
}

/// Asks workers to reduce the debt of `held`, and returns the state with the least debt. Each call is about the best
/// state so far. The calls rotate through the findings, alternate between a finding's function and its file, and move
/// on through the workers. `rules` has the gates that find debt, and the judge in `setup` has the others.
pub(crate) fn refactor(
    setup: &EnvironmentParts<'_>,
    rules: &Rules,
    mut held: StateWithDebt,
    calls: usize,
    cancel: &Cancel,
) -> Result<StateWithDebt> {
    let EnvironmentParts { judge, index, worker_calls, .. } = *setup;
    let mut workers: Vec<_> = setup.workers.iter().filter(|worker| worker.is_metered()).collect();
    let mut tried = vec![held.state.id()];
    let mut silences = 0;
    for sample in 0..calls {
        if held.debt.is_empty() || workers.is_empty() || silences > workers.len() || cancel.is_cancelled() {
            break;
        }
        let at = sample * workers.len() / calls;
        let finding = &held.debt[sample / 2 % held.debt.len()];
        let path = RepoPath::new(&finding.path);
        let function =
            index.at(&held.state, path, finding.line).filter(|found| found.node().kind == NodeKind::Function);
        let file = NodeId { path: path.into(), symbol: Source::FILE.into(), nth: 0 };
        let node = function.filter(|_| sample % 2 == 0).or_else(|| index.find(&held.state, &file));
        let Some(node) = node.filter(|found| !path.is_empty() && judge.test_layout.is_editable(path, found.node()))
        else {
            continue;
        };
        let reply = setup.ask_to_refactor(&**workers[at], &held.state, &node, &held.debt, sample as u32, cancel)?;
        let proposal = match reply {
            Reply::Fatal(error) => return Err(error.into()),
            Reply::Unaffordable => {
                workers.remove(at);
                continue;
            }
            Reply::Proposals(mut proposals) => proposals.pop(),
            _ => continue,
        };
        silences = if proposal.is_none() { silences + 1 } else { 0 };
        let Some(state) = proposal
            .and_then(|proposal| held.state.edit(&proposal.edits).ok())
            .filter(|state| !tried.contains(&state.id()))
        else {
            continue;
        };
        tried.push(state.id());
        let debt = judge.findings(&state, rules, cancel)?;
        if debt.len() < held.debt.len()
            && let StateVerdict::Accepted(best) | StateVerdict::Review(best) = judge.verdict(&state, cancel)?
            && best.remaining.is_empty()
            && best.findings.len() <= held.best.findings.len()
        {
            worker_calls.note(format!("{} was refactored, because {}", node.id(), finding.message))?;
            held = StateWithDebt {
                state,
                best: AcceptedState { from: held.best.from.or(Some(held.best.state)), ..best },
                debt,
            };
        }
    }
    Ok(held)
}

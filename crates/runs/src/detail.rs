//! Every state and call of a run, which [`crate::Run`] only counts. The audit and the page are both made from this.

use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use switchback_environment::Outcome;
use switchback_error::Problem;
use switchback_events::{Action, Digest, Event, Finding, LookupRecord, Origin, Phase, ProposalId, RedResult, StateId};
use switchback_secrets as secrets;

#[derive(Default, Serialize)]
pub(crate) struct RunDetail {
    /// The tested states, each after its parent.
    pub(crate) states: Vec<TestedState>,
    pub(crate) calls: Vec<WorkerCall>,
    /// The seconds that each kind of work took.
    phases: Vec<(String, f64)>,
    #[serde(skip)]
    pub(crate) index: DetailIndex,
}

#[derive(Default)]
pub(crate) struct DetailIndex {
    pub(crate) states: HashMap<StateId, usize>,
    proposals: HashMap<ProposalId, usize>,
    merges: HashMap<(StateId, StateId), usize>,
    pub(crate) calls: HashMap<Digest, usize>,
    phase: Option<usize>,
    pub(crate) seconds: f64,
}

/// One state that was tested. `parent` and `merged` are indices into [`RunDetail::states`], and `call` is an index into
/// [`RunDetail::calls`].
#[derive(Default, Serialize)]
pub(crate) struct TestedState {
    id: String,
    /// `None` for the state that a search starts in.
    pub(crate) parent: Option<usize>,
    pub(crate) merged: Vec<usize>,
    pub(crate) node: String,
    pub(crate) label: String,
    pub(crate) worker: String,
    call: Option<usize>,
    diff: String,
    mended: usize,
    /// The outcome of the state's tests. `verdict` is what the judge said, if it was asked.
    result: String,
    verdict: String,
    red: Vec<RedResult>,
    findings: Vec<Finding>,
    /// Whether the run's patch is this state, or was made from it.
    chosen: bool,
    pub(crate) seconds: f64,
}

#[derive(Serialize)]
pub(crate) struct WorkerCall {
    pub(crate) worker: String,
    pub(crate) task: String,
    pub(crate) node: String,
    request: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    lookups: Vec<LookupRecord>,
    tokens: u64,
    cost: Option<f64>,
    cached: bool,
    fault: Option<Problem>,
    pub(crate) seconds: f64,
}

impl RunDetail {
    pub(crate) fn absorb(&mut self, elapsed: Duration, event: &Event) {
        let seconds = elapsed.as_secs_f64();
        if let Some(at) = self.index.phase {
            self.phases[at].1 += seconds - self.index.seconds;
        }
        self.index.seconds = seconds;
        match event {
            Event::Phase { phase: Phase::Asking(_) } => self.enter("waiting for a worker"),
            Event::Phase { phase } => self.enter(&phase.to_string()),
            Event::Suspects { .. } => self.enter("trying edits"),
            Event::Baseline { state, green, red, .. } => {
                let root = self.state(*state, seconds);
                root.result = format!("{green} green and {} to mend", red.len());
                root.red.clone_from(red);
            }
            Event::Called { worker, node, tokens, cost, fault, cached, exchange } => {
                self.enter("trying edits");
                let (task, request) =
                    exchange.as_ref().map(|exchange| (exchange.task.clone(), exchange.request.clone())).unzip();
                if let Some(exchange) = exchange {
                    self.index.calls.entry(exchange.id).or_insert(self.calls.len());
                }
                let worker = worker.clone();
                let task = task.unwrap_or_default();
                let node = node.to_string();
                let fault = fault.clone();
                self.calls.push(WorkerCall {
                    worker,
                    task,
                    node,
                    request,
                    lookups: exchange.iter().flat_map(|exchange| exchange.lookups.clone()).collect(),
                    tokens: *tokens,
                    cost: *cost,
                    cached: *cached,
                    fault,
                    seconds,
                });
            }
            Event::Tested { state, parent, node, label, edits, mended, diff, origin, .. } => {
                let Origin { worker, call, merged } = origin;
                self.state(*parent, seconds);
                let tested = TestedState {
                    parent: self.index.states.get(parent).copied(),
                    merged: merged
                        .iter()
                        .flat_map(|&(first, second)| [first, second])
                        .filter_map(|parent| self.index.states.get(&parent).copied())
                        .collect(),
                    node: node.to_string(),
                    label: label.clone(),
                    worker: worker.clone(),
                    call: call.and_then(|call| self.index.calls.get(&call).copied()),
                    diff: diff.clone(),
                    mended: *mended,
                    ..TestedState::default()
                };
                let at = self.add(*state, seconds, tested);
                self.index.proposals.insert(ProposalId::of(*parent, node, edits), at);
                self.index.merges.extend(merged.map(|parents| (parents, at)));
            }
            Event::Step { action, outcome, record, .. } => {
                let at = match action {
                    // A proposal that timed out is tested again with a longer timeout, so keep its entry.
                    Action::Apply { proposal } if matches!(Outcome::deserialize(record), Ok(Outcome::Slow { .. })) => {
                        self.index.proposals.get(proposal).copied()
                    }
                    Action::Apply { proposal } => self.index.proposals.remove(proposal),
                    Action::Merge { state, other } => self.index.merges.remove(&(*state, *other)),
                    Action::Submit { state } => {
                        self.enter("trying edits");
                        return self.state(*state, seconds).verdict.clone_from(outcome);
                    }
                    _ => None,
                };
                if let Some(at) = at {
                    self.states[at].result.clone_from(outcome);
                }
            }
            Event::Best(best) => {
                if let Some(&at) = self.index.states.get(&best.from.unwrap_or(best.state)) {
                    for tested in self.states.iter_mut() {
                        tested.chosen = false;
                    }
                    self.choose(at, &best.findings);
                    self.states[at].red.clone_from(&best.remaining);
                }
            }
            Event::Solved(solution) => {
                let at = solution.from.and_then(|from| self.index.states.get(&from).copied());
                if let Some(at) = at {
                    self.choose(at, &solution.findings);
                }
            }
            Event::Finished { .. } | Event::Failed { .. } => self.index.phase = None,
            _ => {}
        }
    }

    fn choose(&mut self, at: usize, findings: &[Finding]) {
        self.states[at].chosen = true;
        self.states[at].findings = findings.to_vec();
    }

    fn enter(&mut self, phase: &str) {
        let known = self.phases.iter().position(|(known, _)| *known == phase);
        self.index.phase = known.or(Some(self.phases.len()));
        if known.is_none() {
            self.phases.push((phase.into(), 0.0));
        }
    }

    /// Adds a state, and returns its index. A resumed run tests its states again; each keeps its first entry.
    fn add(&mut self, id: StateId, seconds: f64, tested: TestedState) -> usize {
        *self.index.states.entry(id).or_insert_with(|| {
            self.states.push(TestedState { id: format!("{:.12}", id.0.to_string()), seconds, ..tested });
            self.states.len() - 1
        })
    }

    fn state(&mut self, id: StateId, seconds: f64) -> &mut TestedState {
        let at = self.add(id, seconds, TestedState { label: "where a search starts".into(), ..TestedState::default() });
        &mut self.states[at]
    }
}

/// Masks the secrets in every string of `value`, since both the audit and the page are meant to be shared.
pub(crate) fn mask(value: &mut Value) {
    match value {
        Value::String(text) => *text = secrets::mask(text),
        Value::Array(items) => items.iter_mut().for_each(mask),
        Value::Object(fields) => fields.values_mut().for_each(mask),
        _ => {}
    }
}

//! Every state and call of a run, which [`crate::Run`] only counts. The audit and the page are both made from this.

mod audit;
mod page;

use std::collections::HashMap;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;
use switchback_events::{Action, Digest, Error, Event, Finding, Origin, ProposalId, RedResult, StateId};
use switchback_secrets as secrets;
use switchback_text as text;

pub use self::audit::{Audit, audit};
pub use self::page::report;

#[derive(Default, Serialize)]
struct RunDetail {
    /// Each after its parent.
    states: Vec<Tried>,
    calls: Vec<Called>,
    /// The seconds that each kind of work took.
    phases: Vec<(String, f64)>,
    #[serde(skip)]
    index: DetailIndex,
}

#[derive(Default)]
struct DetailIndex {
    states: HashMap<StateId, usize>,
    proposals: HashMap<ProposalId, usize>,
    merges: HashMap<(StateId, StateId), usize>,
    calls: HashMap<Digest, usize>,
    phase: Option<usize>,
    seconds: f64,
}

/// Numbers are indices of [`RunDetail::states`] and [`RunDetail::calls`].
#[derive(Default, Serialize)]
struct Tried {
    id: String,
    /// `None` for the state that a search starts in.
    parent: Option<usize>,
    merged: Vec<usize>,
    node: String,
    label: String,
    worker: String,
    call: Option<usize>,
    diff: String,
    mended: usize,
    /// What its tests did, and what the judge said if it was asked.
    result: String,
    verdict: String,
    red: Vec<RedResult>,
    findings: Vec<Finding>,
    /// The run's patch is this state, or was made from it.
    chosen: bool,
    seconds: f64,
}

#[derive(Serialize)]
struct Called {
    worker: String,
    task: String,
    node: String,
    request: Option<String>,
    tokens: u64,
    cost: Option<f64>,
    cached: bool,
    fault: Option<Error>,
    seconds: f64,
}

impl RunDetail {
    fn absorb(&mut self, elapsed: Duration, event: &Event) {
        let seconds = elapsed.as_secs_f64();
        if let Some(at) = self.index.phase {
            self.phases[at].1 += seconds - self.index.seconds;
        }
        self.index.seconds = seconds;
        match event {
            Event::Phase { text } if text.starts_with("asking") => self.enter("waiting for a worker"),
            Event::Phase { text } => self.enter(text),
            Event::Suspects { .. } => self.enter("trying edits"),
            Event::Baseline { state, green, red, .. } => {
                let root = self.state(*state, seconds);
                root.result = format!("{green} green and {} to mend", red.len());
                root.red.clone_from(red);
            }
            Event::Called { worker, node, tokens, cost, fault, cached, exchange } => {
                self.enter("trying edits");
                let (task, request) = exchange.as_ref().map(|it| (it.task.clone(), it.request.clone())).unzip();
                exchange.iter().for_each(|it| _ = self.index.calls.entry(it.id).or_insert(self.calls.len()));
                let worker = worker.clone();
                let task = task.unwrap_or_default();
                let node = node.to_string();
                let fault = fault.clone();
                self.calls.push(Called {
                    worker,
                    task,
                    node,
                    request,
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
                let written = || {
                    String::from_iter(
                        edits.iter().map(|it| format!("{} {:?}\n+{}\n", it.path, it.range, text::decode(&it.text))),
                    )
                };
                let tried = Tried {
                    parent: self.index.states.get(parent).copied(),
                    merged: merged
                        .iter()
                        .flat_map(|it| [it.0, it.1])
                        .filter_map(|it| self.index.states.get(&it).copied())
                        .collect(),
                    node: node.to_string(),
                    label: label.clone(),
                    worker: worker.clone(),
                    call: call.and_then(|it| self.index.calls.get(&it).copied()),
                    // Before format 4, a log has only the new text.
                    diff: if diff.is_empty() { written() } else { diff.clone() },
                    mended: *mended,
                    ..Tried::default()
                };
                let at = self.add(*state, seconds, tried);
                self.index.proposals.insert(ProposalId::of(*parent, node, edits), at);
                self.index.merges.extend(merged.map(|it| (it, at)));
            }
            Event::Step { action, outcome, .. } => {
                let at = match action {
                    Action::Apply { proposal } => self.index.proposals.remove(proposal).inspect(|at| {
                        // It is tried again with more time.
                        if outcome == "out of time" {
                            self.index.proposals.insert(*proposal, *at);
                        }
                    }),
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
                    for it in self.states.iter_mut() {
                        it.chosen = false;
                    }
                    self.choose(at, &best.findings);
                    self.states[at].red.clone_from(&best.remaining);
                }
            }
            Event::Solved(solution) => {
                let at = solution.from.and_then(|it| self.index.states.get(&it).copied());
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
        let known = self.phases.iter().position(|it| it.0 == phase);
        self.index.phase = known.or(Some(self.phases.len()));
        if known.is_none() {
            self.phases.push((phase.into(), 0.0));
        }
    }

    /// A resumed run meets its states again, and each stays as it first was.
    fn add(&mut self, id: StateId, seconds: f64, tried: Tried) -> usize {
        *self.index.states.entry(id).or_insert_with(|| {
            self.states.push(Tried { id: format!("{:.12}", id.0.to_string()), seconds, ..tried });
            self.states.len() - 1
        })
    }

    fn state(&mut self, id: StateId, seconds: f64) -> &mut Tried {
        let at = self.add(id, seconds, Tried { label: "where a search starts".into(), ..Tried::default() });
        &mut self.states[at]
    }
}

/// Masks the secrets in every text, since both the audit and the page are made to be passed on.
fn mask(value: &mut Value) {
    match value {
        Value::String(text) => *text = secrets::mask(text),
        Value::Array(items) => items.iter_mut().for_each(mask),
        Value::Object(fields) => fields.values_mut().for_each(mask),
        _ => {}
    }
}

//! Asking workers for edits and for hypotheses.

use std::collections::BTreeSet;

use switchback_cancel::Cancel;
use switchback_events::{Action, Digest, Intent, NodeId, StateId};
use switchback_hints::Result;
use switchback_workers::{Hypothesis, Reply, Worker};

use super::trying::FIRST_TIMEOUT;
use super::{Environment, EnvironmentParts, Legal};
use crate::request::{Purpose, RequestBuilder};
use crate::{Candidate, Outcome, StateExplorer};

/// Two hypotheses count as the same if they have more than this share of their words in common.
const ALIKE: f64 = 0.8;

impl Environment<'_> {
    /// Asks a worker to rewrite a node or, if `intent` is `None`, to suggest hypotheses.
    pub(super) fn ask(
        &self,
        (state, id, worker, sample): (StateId, &NodeId, &str, u32),
        intent: Option<Intent>,
        plan: Option<Digest>,
        cancel: &Cancel,
    ) -> Legal<Result<Outcome>> {
        let (analysis, node) = &self.locate(state, id)?;
        let worker = self.worker(worker).ok_or(format!("there is no worker `{worker}`"))?;
        if !self.can_take(worker, node) || intent.is_none() && (worker.is_agent() || !worker.is_metered()) {
            return Err(format!("{} may not be asked that about {id}", worker.name()));
        }
        let mut tree = self.tree.lock();
        let plan = plan.map(|id| tree.plans.get(&id).cloned().ok_or(format!("there is no plan {id}"))).transpose()?;
        *tree.samples.entry((state, id.clone(), worker.name().to_owned())).or_default() += 1;
        let refusal = &tree.refusals.get(&state).map(|refusal| refusal.text.clone()).unwrap_or_default();
        drop(tree);
        let EnvironmentParts {
            judge, index, text, context_bytes: budget, worker_calls, agent_sandbox, assignment, ..
        } = self.parts;
        let agent_sandbox = agent_sandbox.map(|sandbox| (sandbox, judge.test_layout));
        let purpose = intent.map_or(Purpose::Diagnose, Purpose::Rewrite);
        let explorer = StateExplorer::new(index, &analysis.state, judge.test_layout).with_judge(judge, Some(analysis));
        let explorer = &explorer.asked_about(node.id());
        let builder = RequestBuilder {
            explorer,
            analysis,
            node,
            purpose,
            plan: plan.as_ref(),
            text,
            budget,
            refusal,
            agent_sandbox,
            assignment,
        };
        Ok(worker_calls.ask_about_node(worker, &builder, sample, cancel).map(|(reply, origin)| match reply {
            Reply::Fatal(error) => Outcome::Broken(error.into()),
            Reply::Fault(error) => Outcome::Invalid(error.message),
            Reply::Unaffordable => Outcome::Unaffordable,
            Reply::Text(_) => Outcome::Offers(Vec::new()),
            Reply::Proposals(proposals) => {
                self.offer(state, node, (proposals, origin), (!worker.is_metered()).then_some(FIRST_TIMEOUT))
            }
            Reply::Hypotheses(hypotheses) => Outcome::Candidates(self.adopt(&builder, worker, hypotheses)),
        }))
    }

    /// Records the hypotheses that are new, and returns candidates that try each at the nodes that it names.
    fn adopt(&self, builder: &RequestBuilder<'_>, worker: &dyn Worker, hypotheses: Vec<Hypothesis>) -> Vec<Candidate> {
        let words = |hypothesis: &Hypothesis| -> BTreeSet<_> {
            let text = format!("{} {}", hypothesis.cause, hypothesis.change).to_lowercase();
            text.split(|c: char| !c.is_alphanumeric()).filter(|part| !part.is_empty()).map(String::from).collect()
        };
        let mut candidates = Vec::new();
        for (rank, hypothesis) in hypotheses.into_iter().enumerate() {
            let ours = words(&hypothesis);
            let id = Digest::of([format!("{hypothesis:?}")]);
            let is_alike =
                |theirs: BTreeSet<_>| (&ours & &theirs).len() as f64 > ALIKE * (&ours | &theirs).len() as f64;
            if self.tree.lock().plans.values().map(words).any(is_alike) {
                continue;
            }
            let named = hypothesis.symbols.iter().flat_map(|symbol| builder.look_up(symbol).into_iter().next());
            let mut nodes: Vec<_> = named.filter(|found| self.can_take(worker, found)).take(3).collect();
            if nodes.is_empty() {
                nodes.push(builder.node.clone());
            }
            self.tree.lock().plans.insert(id, hypothesis);
            candidates.extend(
                nodes.iter().flat_map(|node| self.candidates_at(builder.analysis, node, 1.0, rank)).filter_map(
                    |mut candidate| {
                        let Action::Rewrite { plan, .. } = &mut candidate.action else { return None };
                        *plan = Some(id);
                        (candidate.tier.is_some() && !candidate.is_agent).then_some(candidate)
                    },
                ),
            );
        }
        candidates
    }
}

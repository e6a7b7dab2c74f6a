//! Asking workers for edits and for hypotheses.

use std::collections::BTreeSet;

use switchback_events::{Action, Cancel, Digest, Intent, NodeId, Result, StateId, lock};
use switchback_workers::{Hypothesis, Reply, Worker};

use super::trying::FIRST_HURRY;
use super::{Checked, Environment, Setup};
use crate::request::{Brief, Purpose};
use crate::{Lead, Outcome};

/// The most symbols that a worker may ask to see for one node.
const MOST_ASKED: usize = 3;
/// Hypotheses that have more than this share of their words in common are one.
const ALIKE: f64 = 0.8;

impl Environment<'_> {
    /// Without an intent, it asks for hypotheses.
    pub(super) fn ask(
        &self,
        (state, id, worker, sample): (StateId, &NodeId, &str, u32),
        intent: Option<Intent>,
        plan: Option<Digest>,
        cancel: &Cancel,
    ) -> Checked<Result<Outcome>> {
        let (situation, node) = &self.locate(state, id)?;
        let worker = self.worker(worker).ok_or(format!("there is no worker `{worker}`"))?;
        if !self.can_take(worker, node) || intent.is_none() && (worker.roams() || !worker.is_metered()) {
            return Err(format!("{} may not be asked that about {id}", worker.name()));
        }
        let mut tree = lock(&self.tree);
        let plan = plan.map(|it| tree.plans.get(&it).cloned().ok_or(format!("there is no plan {it}"))).transpose()?;
        *tree.samples.entry((state, id.clone(), worker.name().to_owned())).or_default() += 1;
        let asked = &tree.asked.get(&(state, id.clone())).cloned().unwrap_or_default();
        drop(tree);
        let Setup { judge, index, text, context_bytes: budget, desk, guests, assignment, .. } = self.setup;
        let guests = guests.map(|it| (it, judge.guard));
        let purpose = intent.map_or(Purpose::Diagnose, Purpose::Rewrite);
        let brief =
            Brief { index, situation, node, purpose, plan: plan.as_ref(), text, budget, asked, guests, assignment };
        Ok(desk.brief(worker, &brief, sample, cancel).map(|(reply, origin)| match reply {
            Reply::Fatal(error) => Outcome::Broken(error),
            Reply::Fault(error) => Outcome::Invalid(error.message),
            Reply::Unaffordable => Outcome::Unaffordable,
            Reply::Ask(symbol) if asked.len() < MOST_ASKED && !asked.contains(&symbol) => {
                lock(&self.tree).asked.entry((state, id.clone())).or_default().push(symbol);
                Outcome::Asked
            }
            Reply::Ask(_) => Outcome::Repeat,
            Reply::Text(_) => Outcome::Offers(Vec::new()),
            Reply::Proposals(proposals) => {
                self.offer(state, node, (proposals, origin), (!worker.is_metered()).then_some(FIRST_HURRY))
            }
            Reply::Hypotheses(hypotheses) => Outcome::Leads(self.adopt(&brief, worker, hypotheses)),
        }))
    }

    /// Leads for the hypotheses that are new, each at the nodes that it names.
    fn adopt(&self, brief: &Brief<'_>, worker: &dyn Worker, hypotheses: Vec<Hypothesis>) -> Vec<Lead> {
        let words = |it: &Hypothesis| -> BTreeSet<_> {
            let text = format!("{} {}", it.cause, it.change).to_lowercase();
            text.split(|c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty()).map(String::from).collect()
        };
        let mut leads = Vec::new();
        for (rank, hypothesis) in hypotheses.into_iter().enumerate() {
            let (ours, id) = (words(&hypothesis), Digest::of([format!("{hypothesis:?}")]));
            let is_alike =
                |theirs: BTreeSet<_>| (&ours & &theirs).len() as f64 > ALIKE * (&ours | &theirs).len() as f64;
            if lock(&self.tree).plans.values().map(words).any(is_alike) {
                continue;
            }
            let named = hypothesis.symbols.iter().flat_map(|it| brief.look_up(it).into_iter().next());
            let mut nodes: Vec<_> = named.filter(|it| self.can_take(worker, it)).take(3).collect();
            nodes.extend(nodes.is_empty().then(|| brief.node.clone()));
            lock(&self.tree).plans.insert(id, hypothesis);
            leads.extend(nodes.iter().flat_map(|it| self.leads_at(brief.situation, it, 1.0, rank)).filter_map(
                |mut lead| {
                    let Action::Rewrite { plan, .. } = &mut lead.action else { return None };
                    *plan = Some(id);
                    (lead.tier.is_some() && !lead.roams).then_some(lead)
                },
            ));
        }
        leads
    }
}

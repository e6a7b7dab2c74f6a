//! What the policy and the user are told about a state.

use std::collections::BTreeMap;

use switchback_events::{Action, Event, Intent, RankedNode};
use switchback_hints::Result;
use switchback_languages::{Language, NodeKind};
use switchback_perception::FoundNode;
use switchback_state::patch;
use switchback_text as text;

use super::Environment;
use crate::analysis::StateAnalysis;
use crate::{Candidate, Outcome, StateObservation};

impl Environment<'_> {
    pub(super) fn report_on(&self, analysis: &StateAnalysis) -> Result<()> {
        let looked = analysis.suspects.iter().take(20).map(|suspect| RankedNode {
            node: suspect.node.clone(),
            score: suspect.score,
            why: suspect.why(),
        });
        self.log(Event::Suspects { state: analysis.state.id(), nodes: looked.collect() })?;
        let found =
            analysis.suspects.iter().take(20).filter_map(|suspect| self.index.find(&analysis.state, &suspect.node));
        let foreign: Vec<_> =
            found.filter(|found| found.source.text(found.node()).is_none()).map(|found| found.id()).collect();
        let mut notes = Vec::new();
        if !foreign.is_empty() {
            notes.push(format!("{} is not UTF-8, so it goes to the templates only", text::list_truncated(foreign)));
        }
        let ran = analysis.red.iter().any(|id| !analysis.report.tests[id].group);
        if ran && !analysis.has_coverage() && analysis.state.id() == self.parts.judge.baseline.state.id() {
            notes.push("no coverage could be measured, so suspects are ranked from traces and calls alone".into());
        }
        for text in notes {
            self.log(Event::Note { text })?;
        }
        Ok(())
    }

    /// The first request to each worker that can take the node. An agent is asked only about the top suspect.
    pub(super) fn candidates_at(
        &self,
        analysis: &StateAnalysis,
        found: &FoundNode,
        score: f64,
        rank: usize,
    ) -> Vec<Candidate> {
        let state = analysis.state.id();
        let mut candidates = Vec::new();
        let mut tiers = 0..;
        for worker in self.parts.workers {
            let tier = worker.is_metered().then(|| tiers.next()).flatten();
            let is_agent = worker.is_agent();
            let action = Action::Rewrite {
                state,
                node: found.id(),
                worker: worker.name().into(),
                intent: Intent::Repair,
                sample: 0,
                plan: None,
            };
            // Templates mend red tests. They cannot answer the judge's objections to a state that has none.
            let has_aim = worker.is_metered() || !analysis.red.is_empty();
            if has_aim && self.can_take(&**worker, found) && (rank == 0 || !is_agent) {
                candidates.push(Candidate { action, score, rank, tier, is_agent });
            }
        }
        candidates
    }

    pub(super) fn candidates(&self, analysis: &StateAnalysis) -> Vec<Candidate> {
        // Find undefined names that the failures quote, each with the defined names that are spelled similarly.
        let graph = self.index.graph(&analysis.state);
        let said = analysis.described("");
        let quoted =
            said.split(['\'', '`']).skip(1).step_by(2).filter(|name| name.len() > 4 && graph.look_up(name).is_empty());
        let missing: BTreeMap<_, _> = quoted.take(5).map(|name| (name.to_owned(), graph.resembling(name))).collect();
        let mut candidates = Vec::new();
        for (rank, suspect) in analysis.suspects.iter().enumerate() {
            let Some(found) = self.index.find(&analysis.state, &suspect.node) else { continue };
            candidates.extend(self.candidates_at(analysis, &found, suspect.score, rank));
            candidates.extend(missing.iter().filter(|(_, like)| like.contains(&found.node().name())).map(
                |(name, _)| Candidate {
                    action: Action::Rename { state: analysis.state.id(), node: found.id(), name: name.clone() },
                    score: suspect.score,
                    rank,
                    tier: None,
                    is_agent: false,
                },
            ));
        }
        candidates
    }

    pub(super) fn widen(&self, analysis: &StateAnalysis, found: &FoundNode) -> Outcome {
        const OF_EACH: usize = 3;
        let state = &analysis.state;
        let is_editable =
            |found: &FoundNode| self.parts.judge.test_layout.is_editable(&found.source.path, found.node());
        let callers = self.index.users(state, found).into_iter().filter(is_editable).take(OF_EACH);
        let class = FoundNode::all(&found.source)
            .filter(|outer| outer.node().kind == NodeKind::Type && outer.node().contains(found.node()))
            .last();
        let data = analysis.inputs.files.iter().filter(|path| Language::of(path).is_none());
        let data = data
            .filter_map(|path| FoundNode::all(&self.index.source(state, path)?).next())
            .filter(is_editable)
            .take(OF_EACH);
        let candidates = callers
            .chain(class)
            .chain(data)
            .zip(1..)
            .flat_map(|(found, rank)| self.candidates_at(analysis, &found, 0.8, rank));
        Outcome::Candidates(candidates.filter(|candidate| candidate.tier.is_some()).collect())
    }

    pub(super) fn observation(&self, analysis: &StateAnalysis) -> StateObservation {
        let state = analysis.state.id();
        let tree = self.tree.lock();
        let candidates = tree.candidates[&state].to_vec();
        let mut actions = Vec::new();
        for candidate in candidates.iter().cloned() {
            let Action::Rewrite { node, worker, .. } = candidate.action else {
                actions.push(candidate.action);
                continue;
            };
            let made = tree.samples.get(&(state, node.clone(), worker.clone())).copied();
            let intents = if candidate.tier.is_some() { Intent::ALL.len() } else { made.is_none().into() };
            let sample = made.unwrap_or(0);
            let rewrite = |&intent| Action::Rewrite {
                state,
                node: node.clone(),
                worker: worker.clone(),
                intent,
                sample,
                plan: None,
            };
            actions.extend(Intent::ALL[..intents].iter().map(rewrite));
            if candidate.tier.is_some() && !candidate.is_agent {
                actions.push(Action::Diagnose { state, node, worker, sample });
            }
        }
        for suspect in &analysis.suspects {
            let node = || suspect.node.clone();
            actions.extend([
                Action::Inspect { state, node: node() },
                Action::Definitions { state, node: node() },
                Action::References { state, node: node() },
                Action::Widen { state, node: node() },
            ]);
        }
        actions.extend(
            tree.pending
                .iter()
                .filter(|(_, pending)| pending.parent == state)
                .map(|(&proposal, _)| Action::Apply { proposal }),
        );
        let others = tree.states.ids().filter(|other| *other != state);
        actions.extend(
            others
                .flat_map(|other| [Action::Goto { state: other }, Action::Merge { state, other }])
                .chain([Action::Run { state }, Action::Submit { state }]),
        );
        let failing = analysis
            .red_tests(analysis.red.iter())
            .iter()
            .map(|test| (test.id.clone(), test.failure.clone()))
            .collect();
        StateObservation {
            state,
            failing,
            inputs: analysis.inputs.clone(),
            diff: patch::text(&analysis.state.file_changes()),
            suspects: analysis.suspects.clone(),
            candidates,
            actions,
        }
    }
}

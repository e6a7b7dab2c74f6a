//! What the policy and the user are told about a state.

use std::collections::{BTreeMap, BTreeSet};

use switchback_events::{Action, Event, Intent, Looked, NodeId, Result, lock, text};
use switchback_state::patch;

use super::Environment;
use crate::Observation;
use crate::situation::Situation;

impl Environment<'_> {
    pub(super) fn report_on(&self, situation: &Situation) -> Result<()> {
        let looked = situation.suspects.iter().take(20).map(|it| Looked {
            node: it.node.clone(),
            score: it.score,
            why: it.why(),
        });
        (self.setup.log)(Event::Suspects { state: situation.state.id(), nodes: looked.collect() })?;
        let found =
            situation.suspects.iter().take(20).filter_map(|suspect| self.index.find(&situation.state, &suspect.node));
        let foreign: Vec<_> = found.filter(|it| it.source.text(it.node()).is_none()).map(|it| it.id()).collect();
        let mut notes = Vec::new();
        if !foreign.is_empty() {
            notes.push(format!("{} is not UTF-8, so it goes to the templates only", text::some(foreign)));
        }
        let ran = situation.red.iter().any(|id| !situation.report.tests[id].group);
        if ran && !situation.has_coverage() && situation.state.changes().is_empty() {
            notes.push("no coverage could be measured, so suspects are ranked from traces and calls alone".into());
        }
        notes.into_iter().try_for_each(|text| (self.setup.log)(Event::Note { text }))
    }

    pub(super) fn observation(&self, situation: &Situation) -> Observation {
        let state = situation.state.id();
        let found = |node: &NodeId| self.index.find(&situation.state, node);
        let nodes: Vec<_> = situation.suspects.iter().filter_map(|suspect| found(&suspect.node)).collect();
        // Names that red tests miss, each with the defined ones that are spelled nearly so.
        let (graph, said) = (self.index.graph(&situation.state), situation.described(""));
        let quoted =
            said.split(['\'', '`']).skip(1).step_by(2).filter(|it| it.len() > 4 && graph.look_up(it).is_empty());
        let missing: BTreeMap<_, _> = quoted.take(5).map(|it| (it.to_owned(), graph.resembling(it))).collect();
        let tree = lock(&self.tree);
        let mut actions = Vec::new();
        for found in nodes {
            let node = || found.id();
            for worker in self.setup.workers.iter().filter(|worker| Self::can_take(worker.as_ref(), &found)) {
                let made = tree.samples.get(&(state, node(), worker.name().to_owned())).copied();
                let intents =
                    if worker.is_metered() { &Intent::ALL[..] } else { &Intent::ALL[..usize::from(made.is_none())] };
                let sample = made.unwrap_or(0);
                actions.extend(intents.iter().map(|&intent| Action::Rewrite {
                    state,
                    node: node(),
                    worker: worker.name().into(),
                    intent,
                    sample,
                }));
            }
            let names = missing.iter().filter(|(_, like)| like.contains(&found.node().name()));
            actions.extend(names.map(|(name, _)| Action::Rename { state, node: node(), name: name.clone() }));
            actions.extend([
                Action::Inspect { state, node: node() },
                Action::Definitions { state, node: node() },
                Action::References { state, node: node() },
            ]);
        }
        actions.extend(
            tree.pending.iter().filter(|(_, it)| it.parent == state).map(|(&proposal, _)| Action::Apply { proposal }),
        );
        let others: BTreeSet<_> =
            tree.states.iter().filter(|(id, known)| known.is_some() && **id != state).map(|(id, _)| *id).collect();
        actions.extend(
            others
                .into_iter()
                .map(|state| Action::Goto { state })
                .chain([Action::Run { state }, Action::Submit { state }]),
        );
        let failing = situation
            .red_tests(situation.red.iter())
            .iter()
            .map(|test| (test.id.clone(), test.failure.clone()))
            .collect();
        Observation {
            state,
            failing,
            inputs: situation.inputs.clone(),
            diff: patch::text(&situation.state.file_changes()),
            suspects: situation.suspects.clone(),
            actions,
        }
    }
}

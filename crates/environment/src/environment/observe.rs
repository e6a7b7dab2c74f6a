//! What the policy and the user are told about a state.

use std::collections::{BTreeMap, BTreeSet};

use switchback_events::{Action, Event, Intent, Looked, Result, lock, text};
use switchback_perception::Found;
use switchback_state::patch;
use switchback_syntax::{Kind, Language};

use super::Environment;
use crate::situation::Situation;
use crate::{Lead, Observation, Outcome};

impl Environment<'_> {
    pub(super) fn report_on(&self, situation: &Situation) -> Result<()> {
        let looked = situation.suspects.iter().take(20).map(|it| Looked {
            node: it.node.clone(),
            score: it.score,
            why: it.why(),
        });
        self.log(Event::Suspects { state: situation.state.id(), nodes: looked.collect() })?;
        let found =
            situation.suspects.iter().take(20).filter_map(|suspect| self.index.find(&situation.state, &suspect.node));
        let foreign: Vec<_> = found.filter(|it| it.source.text(it.node()).is_none()).map(|it| it.id()).collect();
        let mut notes = Vec::new();
        if !foreign.is_empty() {
            notes.push(format!("{} is not UTF-8, so it goes to the templates only", text::some(foreign)));
        }
        let ran = situation.red.iter().any(|id| !situation.report.tests[id].group);
        if ran && !situation.has_coverage() && situation.state.id() == self.setup.judge.baseline.state.id() {
            notes.push("no coverage could be measured, so suspects are ranked from traces and calls alone".into());
        }
        notes.into_iter().try_for_each(|text| self.log(Event::Note { text }))
    }

    /// The first request to each worker that can take a node. An agent is asked about the first suspect alone.
    pub(super) fn leads_at(&self, situation: &Situation, found: &Found, score: f64, rank: usize) -> Vec<Lead> {
        let (state, mut leads, mut tiers) = (situation.state.id(), Vec::new(), 0..);
        for worker in self.setup.workers {
            let (tier, roams) = (worker.is_metered().then(|| tiers.next()).flatten(), worker.roams());
            let action = Action::Rewrite {
                state,
                node: found.id(),
                worker: worker.name().into(),
                intent: Intent::Repair,
                sample: 0,
                plan: None,
            };
            leads.extend((self.can_take(&**worker, found) && (rank == 0 || !roams)).then_some(Lead {
                action,
                score,
                rank,
                tier,
                roams,
            }));
        }
        leads
    }

    pub(super) fn leads(&self, situation: &Situation) -> Vec<Lead> {
        // Names that red tests miss, each with the defined ones that are spelled nearly so.
        let (graph, said) = (self.index.graph(&situation.state), situation.described(""));
        let quoted =
            said.split(['\'', '`']).skip(1).step_by(2).filter(|it| it.len() > 4 && graph.look_up(it).is_empty());
        let missing: BTreeMap<_, _> = quoted.take(5).map(|it| (it.to_owned(), graph.resembling(it))).collect();
        let mut leads = Vec::new();
        for (rank, suspect) in situation.suspects.iter().enumerate() {
            let Some(found) = self.index.find(&situation.state, &suspect.node) else { continue };
            leads.extend(self.leads_at(situation, &found, suspect.score, rank));
            leads.extend(missing.iter().filter(|(_, like)| like.contains(&found.node().name())).map(|(name, _)| {
                Lead {
                    action: Action::Rename { state: situation.state.id(), node: found.id(), name: name.clone() },
                    score: suspect.score,
                    rank,
                    tier: None,
                    roams: false,
                }
            }));
        }
        leads
    }

    pub(super) fn widen(&self, situation: &Situation, found: &Found) -> Outcome {
        const OF_EACH: usize = 3;
        let state = &situation.state;
        let is_editable = |it: &Found| self.setup.judge.guard.is_editable(&it.source.path, it.node());
        let callers = self.index.users(state, found).into_iter().filter(is_editable).take(OF_EACH);
        let class = Found::all(&found.source)
            .filter(|it| it.node().kind == Kind::Type && it.node().contains(found.node()))
            .last();
        let data = situation.inputs.files.iter().filter(|it| Language::of(it).is_none());
        let data = data
            .filter_map(|path| Found::all(&self.index.source(state, path)?).next())
            .filter(is_editable)
            .take(OF_EACH);
        let leads =
            callers.chain(class).chain(data).zip(1..).flat_map(|(it, rank)| self.leads_at(situation, &it, 0.8, rank));
        Outcome::Leads(leads.filter(|it| it.tier.is_some()).collect())
    }

    pub(super) fn observation(&self, situation: &Situation) -> Observation {
        let (state, leads) = (situation.state.id(), self.leads(situation));
        let tree = lock(&self.tree);
        let mut actions = Vec::new();
        for lead in leads {
            let Action::Rewrite { node, worker, .. } = lead.action else {
                actions.push(lead.action);
                continue;
            };
            let made = tree.samples.get(&(state, node.clone(), worker.clone())).copied();
            let (intents, sample) =
                (if lead.tier.is_some() { Intent::ALL.len() } else { made.is_none().into() }, made.unwrap_or(0));
            let rewrite = |&intent| Action::Rewrite {
                state,
                node: node.clone(),
                worker: worker.clone(),
                intent,
                sample,
                plan: None,
            };
            actions.extend(Intent::ALL[..intents].iter().map(rewrite));
            actions.extend((lead.tier.is_some() && !lead.roams).then_some(Action::Diagnose {
                state,
                node,
                worker,
                sample,
            }));
        }
        for suspect in &situation.suspects {
            let node = || suspect.node.clone();
            actions.extend([
                Action::Inspect { state, node: node() },
                Action::Definitions { state, node: node() },
                Action::References { state, node: node() },
                Action::Widen { state, node: node() },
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
                .flat_map(|other| [Action::Goto { state: other }, Action::Merge { state, other }])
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

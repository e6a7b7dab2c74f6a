//! Scores policies and value functions by replaying the recorded steps of earlier runs.

use std::collections::BTreeMap;

use serde::Serialize;
use switchback_events::Event;
use switchback_hints::{Error, Result};
use switchback_search::{POLICIES, Recording, VALUES};
use switchback_store::Events;
use switchback_workspace::OpenProject;

use crate::find_run;

/// The results of one policy with one value function. Runs with the same base and red tests count as one problem.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Score {
    pub policy: String,
    pub value: String,
    pub problems: usize,
    pub fixed: usize,
    pub worker_calls: usize,
    /// How many of the policy's actions no run had recorded. They count as failures, so many of them make a score too
    /// low.
    pub unrecorded: usize,
}

/// Replays `runs`, or all of this repository's runs if it is empty, with at most `max_calls` calls for each problem.
pub fn score(project: &OpenProject, runs: &[String], max_calls: usize) -> Result<Vec<Score>> {
    let wanted =
        runs.iter().map(|prefix| find_run(project, Some(prefix)).map(|run| run.run)).collect::<Result<Vec<_>>>()?;
    let store = project.store()?;
    let mut problems = BTreeMap::new();
    for entry in store.runs()?.iter().rev().filter(|run| wanted.is_empty() || wanted.contains(&run.id)) {
        let mut problem = None;
        store.replay(entry, Events::All, &mut |_, event| match (event, &problem) {
            (Event::Baseline { state, red, .. }, _) => {
                problem = Some((state, Vec::from_iter(red.into_iter().map(|red| red.test))))
            }
            (Event::Step { action, record, reward, .. }, Some(problem)) => {
                if let Ok(outcome) = serde_json::from_value(record) {
                    problems
                        .entry(problem.clone())
                        .or_insert_with(|| Recording::new(problem.0))
                        .add(action, outcome, reward);
                }
            }
            _ => {}
        })?;
    }
    if problems.is_empty() {
        return Err(
            Error::new("no run has steps that this version can replay").hint("record one with `switchback fix`")
        );
    }
    let pairs = POLICIES.iter().flat_map(|policy| VALUES.iter().map(move |value| (policy, value)));
    let scores = pairs.map(|(policy, (name, value))| {
        let all = problems
            .values()
            .map(|recording| recording.replay(policy, *value, max_calls))
            .collect::<Result<Vec<_>>>()?;
        Ok(Score {
            policy: policy.name.into(),
            value: (*name).into(),
            problems: all.len(),
            fixed: all.iter().filter(|replayed| replayed.fixed).count(),
            worker_calls: all.iter().map(|replayed| replayed.calls).sum(),
            unrecorded: all.iter().map(|replayed| replayed.unrecorded).sum(),
        })
    });
    scores.collect()
}

//! Who or what proposed, checked and approved each change of a run.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};
use switchback_events::{AcceptedState, Digest, Event, Solution, StateId, Unchecked};
use switchback_hints::Result;
use switchback_state::patch;
use switchback_workspace::OpenProject;

use crate::detail::{RunDetail, mask};
use crate::{Run, RunFold};

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Audit {
    /// Whether the log's hash chain is intact, and contains the expected hash if one was given.
    pub verified: bool,
    /// What `switchback audit --json` prints. If the chain is broken, it has only what comes before the break.
    pub record: Value,
}

/// Audits the run whose id starts with `prefix`, or the latest run. `expected` is a hash, or a prefix of one, that was
/// taken from the run's chain earlier and kept elsewhere.
pub fn audit(project: &OpenProject, prefix: Option<&str>, expected: Option<&str>) -> Result<Audit> {
    let store = project.store()?;
    let entry = project.find_run(&store, prefix)?;
    let mut fold = RunFold::new(&entry);
    let mut detail = RunDetail::default();
    let mut log = AuditLog::default();
    let expected = expected.map(|hash| hash.trim().to_lowercase());
    let mut found_at = None;
    let mut number = 0;
    let chain = store.examine(&entry, &mut |elapsed, event, hash| {
        number += 1;
        found_at = found_at.or(expected.as_ref().filter(|start| hash.to_hex().starts_with(*start)).map(|_| number));
        detail.absorb(elapsed, &event);
        log.absorb(&detail, &fold.run, (elapsed, number), &event);
        fold.absorb(elapsed, event);
    })?;
    fold.settle(store.is_running(&entry));
    let run = fold.run;
    let keys = if run.plan.is_some() {
        Vec::from_iter(run.record.checkpoints.finished_ids.iter().copied().map(Some))
    } else {
        vec![None]
    };
    let mut changes = Vec::from_iter(keys.iter().filter_map(|key| {
        let (_, change) = log.changes.iter().rfind(|(changed, _)| changed == key)?;
        Some(change.clone())
    }));
    for change in &mut changes {
        change["decisions"] =
            log.decisions.iter().filter(|decision| decision["state"] == change["state"]).cloned().collect();
    }
    let options = run.record.options.as_ref().map(|options| options.common.workers.clone()).unwrap_or_default();
    let verified = chain.broken_at.is_none() && expected.is_some() == found_at.is_some();
    let mut record = json!({
        "run": run.run, "status": run.status, "branch": run.branch, "verified": verified,
        "started": jiff::Timestamp::try_from(run.started).unwrap_or_default().to_string(), "started_by": log.by,
        "workers": run.workers,
        "commands": { "worker": options.worker_command, "agent": options.agent, "acp_agent": options.acp_agent },
        "changes": changes, "decisions": log.decisions, "applied": log.applied, "heal": run.heal,
        "chain": {
            "intact": chain.broken_at.is_none(), "events": chain.events, "head": chain.head, "broken_at": chain.broken_at, "sealed_later": chain.sealed_later,
            "expected": expected, "expected_at": found_at,
        },
    });
    mask(&mut record);
    Ok(Audit { verified, record })
}

#[derive(Default)]
struct AuditLog {
    by: String,
    judge: String,
    /// The audit's entries. For `build`, each is paired with the ids of its checkpoint and of its state.
    changes: Vec<(Option<(Digest, Digest)>, Value)>,
    decisions: Vec<Value>,
    applied: Vec<Value>,
    /// The index of the current checkpoint's first call. The calls before it were for earlier checkpoints.
    first_call: usize,
}

impl AuditLog {
    fn absorb(&mut self, detail: &RunDetail, run: &Run, (elapsed, number): (Duration, usize), event: &Event) {
        let stamped = |mut value: Value| {
            value["event"] = number.into();
            value["seconds"] = elapsed.as_secs_f64().into();
            value
        };
        let judged = |checked: &[String], unchecked: &[Unchecked]| json!({ "judge": self.judge, "command": run.command, "checked": checked, "unchecked": unchecked });
        match event {
            Event::Started { by, version, .. } => {
                self.by = by.clone();
                self.judge = format!("switchback {version}").trim().into();
            }
            Event::Decided(decision) => self.decisions.push(stamped(json!(decision))),
            Event::Applied { by, merged } => self.applied.push(stamped(json!({ "by": by, "merged": merged }))),
            Event::Best(AcceptedState { state, files, mended, checked, unchecked, findings, from, .. })
                if run.plan.is_none() =>
            {
                let change = json!({
                    "title": "the patch", "state": state, "patch": patch::text(files), "mended": mended, "findings": findings,
                    "files": Vec::from_iter(files.iter().map(|file| &file.path)),
                    "proposed_by": self.proposers(detail, from.or(Some(*state))), "checked_by": judged(checked, unchecked),
                });
                self.changes.push((None, stamped(change)));
            }
            Event::Solved(Solution {
                checkpoint, state, files, mended, checked, unchecked, findings, from, ..
            }) => {
                let change = json!({
                    "title": run.record.checkpoints.planned.iter().find(|(id, _)| id == checkpoint).map(|(_, title)| title),
                    "state": state, "patch": patch::text(files), "mended": mended, "findings": findings,
                    "files": Vec::from_iter(files.iter().map(|file| &file.path)),
                    "proposed_by": self.proposers(detail, *from), "checked_by": judged(checked, unchecked),
                });
                self.changes.push((Some((*checkpoint, *state)), stamped(change)));
                self.first_call = detail.calls.len();
            }
            _ => {}
        }
    }

    /// Entries for everyone who contributed to `state`: the calls that planned, wrote tests or refactored, and the
    /// edits that led to it.
    fn proposers(&self, detail: &RunDetail, state: Option<StateId>) -> Vec<Value> {
        let mut lineage = BTreeSet::new();
        let mut pending = Vec::from_iter(state.and_then(|state| detail.index.states.get(&state)));
        while let Some(at) = pending.pop() {
            let tried = &detail.states[*at];
            pending.extend(tried.parent.iter().chain(&tried.merged).filter(|_| !lineage.contains(at)));
            lineage.insert(at);
        }
        let tasks =
            detail.calls[self.first_call..].iter().filter(|call| !["", "rewrite", "diagnose"].contains(&&*call.task));
        let tasks = tasks.map(
            |call| json!({ "worker": call.worker, "task": call.task, "node": call.node, "seconds": call.seconds }),
        );
        let edits = lineage
            .into_iter()
            .map(|at| &detail.states[*at])
            .filter(|tested| tested.parent.is_some() && tested.merged.is_empty());
        let edits = edits.map(|tested| {
            let worker = Some(&tested.worker).filter(|name| !name.is_empty());
            json!({ "worker": worker, "task": "rewrite", "node": tested.node, "edit": tested.label, "seconds": tested.seconds })
        });
        tasks.chain(edits).collect()
    }
}

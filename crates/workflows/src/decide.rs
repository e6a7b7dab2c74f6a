//! Records a person's decision on what a run is waiting for.

use switchback_build::Plan;
use switchback_events::{Event, Subject};
use switchback_hints::{Error, Result};
use switchback_runs::RunFold;
use switchback_store::Events;

use crate::{Run, Workspace};

/// The options of `switchback approve` and `reject`. Start from the default, which rejects, and set fields.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Ruling {
    pub approves: bool,
    /// The reason, which is required to reject and to answer a question.
    pub reason: String,
    /// Who decides. By default, git's user.
    pub by: Option<String>,
    /// A prefix of the id of the state that the person has seen. The ruling is refused if the run is waiting on another
    /// state.
    pub state: Option<String>,
}

/// Records the ruling, and returns the updated run. A build continues when it is [`crate::resume`]d.
pub fn decide(workspace: &Workspace, run: &Run, ruling: &Ruling) -> Result<Run> {
    let store = workspace.store()?;
    let reason = ruling.reason.trim();
    let writer = store.reopen(&run.record.entry)?;
    let now = RunFold::read(&store, &run.record.entry, Events::WithoutSteps)?.run;
    let mut waiting = now.waiting.ok_or_else(|| {
        Error::new(format!("run {} is not waiting for a decision", run.run))
            .hint(format!("`switchback show {}` says where it is", run.run))
    })?;
    let is_seen = run.waiting.as_ref().is_some_and(|seen| seen.state == waiting.state);
    // The person may have edited the plan, so the approval applies to its current content.
    if let Some(path) = now.plan.as_ref().filter(|_| waiting.about == Subject::Plan) {
        waiting.state = Plan::read(path.as_ref())?.digest();
    }
    let by = ruling.by.clone().filter(|by| !by.trim().is_empty()).unwrap_or_else(|| workspace.paths.user());
    let (problem, hint) = match (waiting.about, ruling.approves) {
        _ if !is_seen
            || ruling
                .state
                .as_ref()
                .is_some_and(|state| !waiting.state.to_string().starts_with(&state.trim().to_lowercase())) =>
        {
            (
                format!("run {} is waiting about another state, {:.12}", run.run, waiting.state.to_string()),
                "look at it with `switchback show`",
            )
        }
        (Subject::Question, false) => {
            ("a question cannot be rejected".into(), "answer it, or take its checkpoint out of the plan")
        }
        (Subject::Question, ..) if reason.is_empty() => {
            (format!("this needs an answer: {}", waiting.text), "give it with --reason")
        }
        (_, false) if reason.is_empty() => {
            ("a rejection needs a reason".into(), "give it with --reason; the worker is told")
        }
        (_, approves) => {
            writer.append(&Event::Decided(waiting.decided(approves, by, reason.into())))?;
            drop(writer);
            return Ok(RunFold::read(&store, &run.record.entry, Events::All)?.run);
        }
    };
    Err(Error::new(problem).hint(hint))
}

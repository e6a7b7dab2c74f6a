//! Writes a patch into the work tree, if the judge has accepted it for the tree's current content.

use switchback_cancel::Cancel;
use switchback_events::{Event, FileChange, Finding, Severity, StateId};
use switchback_hints::{Error, Result};
use switchback_judge::Gate;
use switchback_runs::Run;
use switchback_state::{Applied, State, apply_unmerged, patch, rebase};
use switchback_text as text;

use crate::{VerifyOptions, Workspace, verify};

/// Writes a run's patch, and records that in the run's log.
pub(crate) fn apply_run(workspace: &Workspace, run: &Run) -> Result<Applied> {
    let id = &run.run;
    if !run.can_apply() {
        let what = if run.record.changes.is_empty() { "has no patch" } else { "has a patch that was rejected" };
        return Err(Error::new(format!("run {id} {what}")).hint(format!("`switchback show {id}` says why")));
    }
    let store = workspace.store()?;
    let applied = write_patch(workspace, run).map_err(|error| {
        error.hint(format!(
            "run `switchback fix` again, or merge the patch yourself: `switchback diff {id} | git apply --reject`"
        ))
    })?;
    // Do not write to the log of a run that is still going: another process owns it.
    if !applied.written.is_empty() && !store.is_running(&run.record.entry) {
        let event = Event::Applied { by: workspace.paths.user(), merged: applied.merged.clone() };
        let _ = store.reopen(&run.record.entry).and_then(|writer| writer.append(&event));
    }
    Ok(applied)
}

/// Writes a run's patch. If it has to be judged again, that happens in the run's own folder and with its own test
/// command.
fn write_patch(workspace: &Workspace, run: &Run) -> Result<Applied> {
    let options = run.record.options.as_ref();
    let typed = options.map(|options| &options.common.task.command);
    // For a `build`, use the recorded command, since the patch itself may add the files from which it would be
    // detected.
    let command = typed.filter(|command| !command.is_empty() || run.plan.is_none()).unwrap_or(&run.command);
    let cwd = options.map(|options| &options.cwd).filter(|cwd| cwd.is_dir() && cwd.starts_with(workspace.root()));
    let there = workspace.reopen_in(cwd.unwrap_or(&workspace.paths.cwd))?;
    let patch = Judged {
        changes: &run.record.changes,
        state: run.record.judged,
        command,
        mended: &run.mended,
        findings: &run.findings,
    };
    patch.apply(&there)
}

/// A patch, with the judge's results for it.
pub(crate) struct Judged<'a> {
    pub(crate) changes: &'a [FileChange],
    /// The id of the patched state that was judged.
    pub(crate) state: Option<StateId>,
    /// The test command. If empty, it comes from the settings or is detected.
    pub(crate) command: &'a [String],
    pub(crate) mended: &'a [String],
    /// The findings that the user has already been shown.
    pub(crate) findings: &'a [Finding],
}

impl Judged<'_> {
    /// Writes all of the patch or none. If anything in the tree has changed since, it is judged again first.
    pub(crate) fn apply(&self, workspace: &Workspace) -> Result<Applied> {
        let cancel = Cancel::default();
        let pin = || workspace.pin(&cancel).map(State::of);
        let (pending, merged) = rebase(workspace.root(), self.changes)?;
        if pending.is_empty() {
            return Ok(Applied::default());
        }
        let tree = pin()?;
        if tree.changed(&pending).is_none_or(|patched| Some(patched.id()) != self.state) {
            let sources = |tree: State| tree.content_of(|entry| entry.listed);
            let before = sources(tree);
            self.judge_again(workspace, &pending, &merged, &cancel)?;
            if sources(pin()?) != before {
                return Err(Error::new(
                    "the work tree changed while the patch was being judged, so nothing was written",
                ));
            }
        }
        let mut applied = apply_unmerged(workspace.root(), &pending)?;
        applied.merged = merged;
        Ok(applied)
    }

    fn judge_again(
        &self,
        workspace: &Workspace,
        pending: &[FileChange],
        merged: &[String],
        cancel: &Cancel,
    ) -> Result<()> {
        let refusal = |why: String| {
            Error::new(
                "the work tree has changed, and the judge does not accept the patch on it, so nothing was written",
            )
            .cause(why)
        };
        let options = VerifyOptions {
            patch: Some(patch::bytes(pending)),
            command: self.command.to_vec(),
            ..VerifyOptions::default()
        };
        let outcome = verify(workspace, &options, cancel, &|_| {}).map_err(|error| refusal(error.to_string()))?;
        // A gate that runs no tests has already judged each file that did not change, so it can ask for a new review
        // only in a merged file.
        let is_new = |finding: &&Finding| {
            let only_reads = Gate::of(finding).is_some_and(|gate| !gate.runs_tests());
            let is_seen = self.findings.iter().any(|seen| seen.id == finding.id);
            finding.severity == Severity::Reject || !is_seen && (!only_reads || merged.contains(&finding.path))
        };
        let objections = outcome.findings.iter().filter(is_new).map(|finding| finding.message.clone());
        let unmended = self.mended.iter().filter(|test| outcome.already_red.contains(test));
        let reasons: Vec<_> = objections.chain(unmended.map(|test| format!("it no longer mends {test}"))).collect();
        if reasons.is_empty() { Ok(()) } else { Err(refusal(text::list_truncated(reasons))) }
    }
}

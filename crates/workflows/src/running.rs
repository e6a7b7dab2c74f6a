//! The commands that start or resume a run.

use std::time::Duration;

use switchback_build::Plan;
use switchback_cancel::Cancel;
use switchback_events::{Finding, Stop};
use switchback_hints::{Error, Result};
use switchback_judge::Gate;
use switchback_runs::{BuildOptions, HealOptions, Run, RunOptions, Status};
use switchback_session::{Delivery, ProgressFn, Session, make_branch, mend, start_run};
use switchback_state::{GitUse, Head, NewCommit, State};
use switchback_text as text;

use crate::{FixOptions, Workspace};

/// The options of `switchback resume`: new limits for the whole run, which replace its earlier ones.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ResumeOptions {
    pub time: Option<Duration>,
    pub max_calls: Option<usize>,
    pub max_cost: Option<f64>,
}

/// Searches for a patch that turns the red tests green, and leaves it in the run store and on a branch. `progress`
/// sees the run after each event. Cancelling keeps the best patch so far.
pub fn fix(workspace: &Workspace, options: &FixOptions, cancel: &Cancel, progress: ProgressFn<'_>) -> Result<Run> {
    run(workspace, &run_options(workspace, options), None, cancel, progress)
}

/// Builds a spec, and leaves the finished checkpoints in the run store and on a branch, one commit each. The text and
/// the tests of `options` are not used.
pub fn build(
    workspace: &Workspace,
    spec: &BuildOptions,
    options: &FixOptions,
    cancel: &Cancel,
    progress: ProgressFn<'_>,
) -> Result<Run> {
    let says_something = |line: &str| !line.trim_start().starts_with('#') && line.contains(char::is_alphanumeric);
    if !spec.spec.lines().any(says_something) {
        return Err(
            Error::new("the spec is empty").hint("say in it what is to be built, and how one can tell that it works")
        );
    }
    let mut spec = spec.clone();
    spec.plan = spec.plan.map(|path| workspace.paths.cwd.join(path));
    // A plan with a mistake is refused before a run is stored.
    if let Some(path) = spec.plan.as_ref().filter(|path| path.exists()) {
        Plan::read(path)?;
    }
    run(workspace, &RunOptions { build: Some(spec), ..run_options(workspace, options) }, None, cancel, progress)
}

/// Finds out why `HEAD` is red and, if the code is to blame, leaves a branch that mends it. [`Run::heal`] has the
/// evidence, and the text for a pull request. Nothing leaves this machine before [`crate::publish`].
pub fn heal(
    workspace: &Workspace,
    heal: &HealOptions,
    options: &FixOptions,
    cancel: &Cancel,
    progress: ProgressFn<'_>,
) -> Result<Run> {
    workspace.paths.need_git(GitUse::Bisecting)?;
    run(workspace, &RunOptions { heal: Some(heal.clone()), ..run_options(workspace, options) }, None, cancel, progress)
}

/// Resumes a run that is waiting, was stopped, or has spent its budget. A run that has succeeded is returned unchanged.
pub fn resume(
    workspace: &Workspace,
    earlier: &Run,
    limits: &ResumeOptions,
    cancel: &Cancel,
    progress: ProgressFn<'_>,
) -> Result<Run> {
    let is_over = match earlier.status {
        Status::Fixed | Status::NothingToFix => true,
        Status::Review => earlier.plan.is_none(),
        Status::Reverted => earlier.stop == Some(Stop::Fixed),
        _ => false,
    };
    if is_over {
        return Ok(earlier.clone());
    }
    let Some(mut options) = earlier.record.options.clone() else {
        return Err(Error::new(format!("run {} was not stored with its options", earlier.run)).hint("start it again"));
    };
    let old = &mut options.common.limits;
    old.time = limits.time.unwrap_or(old.time);
    old.max_calls = limits.max_calls.unwrap_or(old.max_calls);
    old.max_cost = limits.max_cost.or(old.max_cost);
    options.common.workers.fresh = false;
    run(&workspace.reopen_in(&options.cwd)?, &options, Some(earlier), cancel, progress)
}

fn run_options(workspace: &Workspace, options: &FixOptions) -> RunOptions {
    RunOptions { cwd: workspace.paths.cwd.clone(), common: options.clone().grouped(), build: None, heal: None }
}

fn run(
    workspace: &Workspace,
    options: &RunOptions,
    earlier: Option<&Run>,
    cancel: &Cancel,
    progress: ProgressFn<'_>,
) -> Result<Run> {
    start_run(workspace, options, earlier, cancel, progress, |session| match (&options.build, &options.heal) {
        (Some(build), _) => switchback_build::build(session, build),
        (_, Some(heal)) => switchback_heal::heal(session, heal),
        (None, None) => mend_and_branch(session),
    })
}

/// Performs a `fix` run: searches for a patch, and commits it to a branch.
fn mend_and_branch(session: &Session<'_>) -> Result<()> {
    let start = State::of(session.project.pin(&session.deadline)?);
    let head = Head::read(&session.project.paths);
    session.note_unmatched_patterns(&start)?;
    let suite = session.suite_to_mend(&start, session.project.backend)?;
    let (stop, suite) = mend(session, suite, &session.options.task.tests, &session.options.task.text)?;
    let run = session.log.run().clone();
    let subject = match &run.mended[..] {
        [test] => format!("Fix {}", text::cut(test, 200)),
        tests => format!("Fix {} failing tests", tests.len()),
    };
    let checked: String = run.checked.iter().map(|line| format!("- {line}\n")).collect();
    let message = format!("{subject}\n\nChecked by switchback:\n{checked}\n{}", session.log.trailer());
    // A resumed run's patch may be for files that have changed since. In that case, make no branch.
    let head = head.filter(|_| !run.record.changes.is_empty() && start.changed(&run.record.changes).is_some());
    let commits = &[NewCommit::of_changes(&run.record.changes, message)];
    let branch = match &head {
        Some(head) => {
            make_branch(session, &Delivery { head, base: start.base(), commits, name: None, judged_by: Some(&suite) })?
        }
        None => None,
    };
    let is_asked = |finding: &Finding| {
        session.config.approval.review == Some(true) || Gate::of(finding).is_some_and(Gate::needs_approval)
    };
    session.finish(if run.findings.iter().any(is_asked) { Stop::Waiting } else { stop }, branch)
}

//! The steps of `heal`: diagnose a red commit, find a fix or a revert, and leave it on a branch.

use std::sync::Arc;

use switchback_events::{Cause, Event, Healing, Remedy, Stop};
use switchback_hints::{Error, Result};
use switchback_runs::HealOptions;
use switchback_session::{Delivery, Session, make_branch, mend};
use switchback_state::{Ancestry, Head, NewCommit, Revision, State, patch};
use switchback_text as text;

use crate::diagnosis::{Diagnosed, diagnose};
use crate::report::HealReport;
use crate::revert::Undoing;

/// The most commits to look at when none is known to be good.
const DEEPEST: usize = 1024;

/// Finds out why `HEAD` is red and, if the code is to blame, leaves a branch that mends it.
pub fn heal(session: &Session<'_>, options: &HealOptions) -> Result<()> {
    let mut base = session.project.pin(&session.deadline)?;
    // Leave out untracked files, since anything that a patch touches may be pushed or quoted in a pull request.
    Arc::get_mut(&mut base).ok_or_else(|| Error::new("the pinned work tree is in use"))?.ignore_untracked();
    let head = Head::read(&session.project.paths);
    let ancestry = Ancestry::read(&base, options.good.as_deref(), DEEPEST)?;
    let mut healing = Healing::default();
    healing.commit.clone_from(&ancestry.commits[0].0);
    let of_service = ["GITHUB_HEAD_REF", "GITHUB_REF_NAME", "CI_COMMIT_REF_NAME"]
        .into_iter()
        .filter_map(|variable| std::env::var(variable).ok());
    healing.target =
        options.target.iter().chain(&ancestry.branch).cloned().chain(of_service).find(|name| !name.is_empty());
    let Revision { state: start, work, .. } = Revision::checked_out(&base, &healing.commit)?;
    if !start.differences(&work).is_empty() {
        let paths = text::list_truncated(start.differences(&work));
        session.log.note(format!("`heal` works on the last commit, without the uncommitted changes to {paths}"))?;
    }
    let diagnosed = diagnose(session, &start, &ancestry, options.good.is_some(), &mut healing)?;
    let (stop, mended) = match diagnosed {
        Some(diagnosed) => find_remedy(session, diagnosed, &mut healing)?,
        None if healing.cause == Cause::NotReproduced => (Stop::NothingToFix, None),
        None => (Stop::NotTheCode, None),
    };
    let run = session.log.run().clone();
    let report = HealReport { healing: &healing, run: &run, start: &start, mended: mended.as_ref() };
    let message = || format!("{}\n\n{}", report.message(), session.log.trailer());
    let mut commit = mended.as_ref().map(|state| NewCommit::between(&start, state, message()));
    if let Some(culprit) = healing.culprits.first().filter(|_| healing.remedy == Some(Remedy::Revert)) {
        commit = commit.map(|commit| commit.with_submodules_of(&culprit.before));
    }
    let name = format!("heal/{}", healing.target.as_deref().unwrap_or("detached"));
    let branch = match &head {
        Some(head) => make_branch(
            session,
            &Delivery { head, base: &base, commits: commit.as_slice(), name: Some(&name), judged_by: None },
        )?,
        None => None,
    };
    let title = report.title();
    healing.text = report.text();
    healing.title = title;
    healing.file = session
        .keep("heal.md", &format!("# {}\n\n{}", text::markdown(&healing.title), healing.text))?
        .to_string_lossy()
        .into();
    session.log.append(Event::Healed(healing))?;
    session.finish(stop, branch)
}

/// Searches for a fix, with a revert as the fallback. Returns why the search stopped, and the state to commit, if any.
fn find_remedy(
    session: &Session<'_>,
    Diagnosed { suite, baseline, tests }: Diagnosed,
    healing: &mut Healing,
) -> Result<(Stop, Option<State>)> {
    let start = suite.base().clone();
    let mut brief = session.options.task.text.clone();
    let undoing = healing.culprits.first().filter(|_| healing.cause == Cause::Regression);
    let undoing = undoing.map(|culprit| Undoing::of(&start, culprit)).transpose()?;
    let fallback = match &undoing {
        Some(undoing) => {
            let diff = text::cut(&patch::text(&undoing.change), 6000);
            brief = format!("{brief}\n\nThe tests passed before this change. Keep what it is meant to do.\n{diff}");
            session.log.phase("trying a revert")?;
            undoing.least(
                &suite,
                (&baseline, &session.test_layout(&baseline)?),
                &tests,
                &session.deadline.after(session.time_left() / 3),
            )?
        }
        None => None,
    };
    // Tests that cannot start give a search nothing to go by.
    let stop = if tests.is_empty() {
        Stop::NoMoves
    } else {
        mend(session, suite, &Vec::from_iter(tests.iter().map(ToString::to_string)), brief.trim())?.0
    };
    let run = session.log.run().clone();
    // No commit of this repository can hold an edit of a submodule's file.
    let is_nested = run.files.iter().any(|path| start.base().is_in_nested_repository(path.as_ref()));
    let whole = start.changed(&run.record.changes).filter(|_| !run.record.changes.is_empty() && !is_nested);
    if is_nested {
        session.log.note(format!("a patch of a submodule mends tests; `switchback diff {}` shows it", run.run))?;
    }
    let (remedy, state) = match (whole, fallback) {
        (Some(found), fallback) if run.remaining.is_empty() || fallback.is_none() => {
            let test_layout = session.test_layout(&baseline)?;
            let is_revert = undoing.is_some_and(|undoing| undoing.is_whole(&found, &test_layout));
            (if is_revert { Remedy::Revert } else { Remedy::Fix }, found)
        }
        (_, Some(fallback)) => {
            healing
                .evidence
                .push("the search found no fix; with the revert, the red tests pass and no other test fails".into());
            fallback
        }
        _ => return Ok((stop, None)),
    };
    healing.remedy = Some(remedy);
    Ok((stop, Some(state)))
}

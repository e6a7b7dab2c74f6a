//! Makes the branch that holds a run's result. The patch is committed on top of `HEAD`, so it has to work there.

use std::sync::Arc;

use switchback_events::TestId;
use switchback_hints::{Error, Result};
use switchback_judge::Baseline;
use switchback_runners::Suite;
use switchback_state::{Base, Head, NewCommit, Revision, State};
use switchback_text as text;

use crate::Session;

/// The commits to put on a branch, and where they go.
pub struct Delivery<'a> {
    pub head: &'a Head,
    pub base: &'a Arc<Base>,
    pub commits: &'a [NewCommit],
    /// The branch's name after `switchback/`. The default is the run's id.
    pub name: Option<&'a str>,
    /// The suite that judged the patch, if that may have included uncommitted work.
    pub judged_by: Option<&'a Suite>,
}

/// Makes the branch, and returns its name. A patch is still a result without a branch, so a failure is only logged as a
/// note.
pub fn make_branch(session: &Session<'_>, delivery: &Delivery<'_>) -> Result<Option<String>> {
    if delivery.commits.is_empty() {
        return Ok(None);
    }
    match commit_and_point(session, delivery) {
        Ok(name) => Ok(Some(name)),
        Err(error) => session.log.note(format!("no branch was made: {error}")).map(|()| None),
    }
}

fn commit_and_point(session: &Session<'_>, delivery: &Delivery<'_>) -> Result<String> {
    let Delivery { head, base, commits, name, judged_by } = *delivery;
    let tip = head.commit_on_top(base, commits)?;
    if let Some((suite, parent)) = judged_by.zip(head.commit()) {
        check_without_uncommitted_work(session, suite, parent, &tip)?;
    }
    let own = format!("switchback/{}", session.log.run().run);
    let point = |name: String| switchback_state::point_branch(&base.project, &name, &tip).map(|()| name);
    let first = point(name.map_or(own.clone(), |name| format!("switchback/{name}")));
    // The user may have checked out or added to the branch of a resumed run, so fall back to another name.
    Ok(first.or_else(|error| point(format!("{own}-{}", commits.len())).or(Err(error)))?)
}

/// Fails if the patch needs uncommitted work, as when it calls a function that is only in the work tree.
fn check_without_uncommitted_work(session: &Session<'_>, suite: &Suite, parent: &str, tip: &str) -> Result<()> {
    let base = suite.base().base();
    let Revision { state: without_patch, work, .. } = Revision::checked_out(base, parent)?;
    let uncommitted = without_patch.differences(&work);
    if uncommitted.is_empty() {
        return Ok(());
    }
    let uncommitted = text::list_truncated(uncommitted);
    session.log.phase("testing the branch, which lacks the uncommitted work")?;
    let measure = |state: &State| {
        suite.warm(state, &session.deadline).ok()?;
        Baseline::measure(suite, state, &session.config.goal(&[]), &session.deadline).ok()?
    };
    let on_branch = measure(&Revision::checked_out(base, tip)?.state);
    if on_branch.as_ref().is_some_and(|branch| branch.report.failures().next().is_none()) {
        return Ok(());
    }
    let on_head = measure(&without_patch);
    if session.deadline.is_cancelled() || on_branch.is_none() && on_head.is_none() {
        return session.log.note(format!("the branch lacks the uncommitted changes to {uncommitted}, and is untested"));
    }
    let mended = session.log.run().mended.clone();
    let is_broken = |test: &&TestId| {
        on_branch.as_ref().is_none_or(|branch| !branch.report.passed(test) && !branch.flaky.contains(*test))
    };
    let broken = on_head.iter().flat_map(|head| head.report.green()).filter(is_broken);
    let red = on_branch.iter().flat_map(|branch| &branch.targets);
    let failing: Vec<_> = red.filter(|test| mended.contains(&test.to_string())).chain(broken).collect();
    if failing.is_empty() {
        return Ok(());
    }
    Err(Error::new(format!(
        "without the uncommitted changes to {uncommitted}, the patch fails {}",
        text::list_truncated(failing)
    )))
}

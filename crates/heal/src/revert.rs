//! Reverts all or part of the commit that turned the tests red.

use std::collections::BTreeSet;

use switchback_cancel::Cancel;
use switchback_events::{Culprit, FileChange, Remedy, RepoPath, TestId};
use switchback_hints::Result;
use switchback_judge::{Baseline, TestLayout};
use switchback_languages::Source;
use switchback_runners::{Report, Suite, TestPlan};
use switchback_state::{FileContents, Revision, State, merge};

/// The most hunks, and separately the most files, to try reverting on their own.
const MOST_PARTS: usize = 16;

pub(crate) struct Undoing {
    start: State,
    /// The changes that the culprit commit made.
    pub(crate) change: Vec<FileChange>,
    /// The latest commit with those changes reverted. `None` if later commits have changed the same lines.
    reverted: Option<State>,
}

impl Undoing {
    pub(crate) fn of(start: &State, culprit: &Culprit) -> Result<Self> {
        let [before, after] =
            [&culprit.before, &culprit.commit].map(|commit| Revision::checked_out(start.base(), commit));
        let before = before?.state;
        let after = after?.state;
        let undone = |path: &RepoPath| {
            let file = match [&after, start, &before].map(|version| version.file(path)) {
                [then, now, old] if then == now => Some(old),
                [Some((then, _)), Some((now, mode)), Some((old, _))] => {
                    merge(&then, &now, &old)?.ok().map(|content| Some((content, mode)))
                }
                _ => None,
            };
            Ok(file.map(|undone| (path.to_owned(), undone)))
        };
        let files = before.differences(&after).into_iter().map(undone).collect::<Result<Option<FileContents>>>()?;
        // A submodule can only be reverted as a whole, so give up if a later commit has moved one too.
        let has_submodule =
            |paths: BTreeSet<&RepoPath>| paths.iter().any(|path| start.base().is_in_nested_repository(path));
        let files =
            files.filter(|_| !has_submodule(before.differences(&after)) || !has_submodule(after.differences(start)));
        Ok(Self {
            start: start.clone(),
            change: before.changes_to(&after),
            reverted: files.map(|files| start.with(files)),
        })
    }

    /// Whether `state` has the same code as the full revert, ignoring formatting, comments and test files.
    pub(crate) fn is_whole(&self, state: &State, test_layout: &TestLayout) -> bool {
        let shape =
            |state: &State, path: &RepoPath| Source::parse(path, state.read(path)?).map(|source| source.shape());
        self.reverted.as_ref().is_some_and(|reverted| {
            let is_same =
                |path: &RepoPath| test_layout.is_test_file(path) || shape(state, path) == shape(reverted, path);
            let undone = self.start.differences(reverted);
            self.start.differences(state).is_subset(&undone) && state.differences(reverted).into_iter().all(is_same)
        })
    }

    /// The smallest revert with which `tests` pass and no other test turns red: one hunk, one file, or the whole
    /// commit.
    pub(crate) fn least(
        &self,
        suite: &Suite,
        (baseline, test_layout): (&Baseline, &TestLayout),
        tests: &[TestId],
        soon: &Cancel,
    ) -> Result<Option<(Remedy, State)>> {
        let (start, Some(reverted)) = (&self.start, &self.reverted) else { return Ok(None) };
        let is_green = |report: &Report| {
            !report.cancelled && report.trouble.is_none() && tests.iter().all(|test| report.passed(test))
        };
        let was_red = |id: &TestId| baseline.report.failure(id).is_some() || baseline.flaky.contains(id);
        let whole = TestPlan::whole(baseline.timeouts.clone());
        let holds = |state: &State| {
            suite
                .run(state, &whole, soon)
                .map(|report| is_green(&report) && report.failures().all(|(id, _)| was_red(id)))
        };
        let is_whole_green = holds(reverted)?;
        let is_code = |path: &RepoPath| {
            test_layout.objection(path).is_none()
                && !start.base().is_in_nested_repository(path)
                && start.mode(path).is_some()
                && reverted.mode(path).is_some()
        };
        let hunks = start
            .hunks_to(reverted)
            .into_iter()
            .filter(|hunk| is_code(&hunk.path))
            .filter_map(|hunk| start.edit(&[hunk]).ok());
        let files = start
            .differences(reverted)
            .into_iter()
            .filter(|path| is_code(path))
            .map(|path| start.with([(path.into(), reverted.file(path))].into()));
        let quick = TestPlan {
            tests: Some(tests.to_vec()).filter(|tests| !tests.is_empty() && baseline.independent),
            ..whole.clone()
        };
        for part in hunks.take(MOST_PARTS).chain(files.take(MOST_PARTS)).take_while(|_| !soon.is_cancelled()) {
            if part.id() != reverted.id() && is_green(&suite.run(&part, &quick, soon)?) && holds(&part)? {
                return Ok(Some((
                    if self.is_whole(&part, test_layout) { Remedy::Revert } else { Remedy::PartialRevert },
                    part,
                )));
            }
        }
        Ok(is_whole_green.then(|| (Remedy::Revert, reverted.clone())))
    }
}

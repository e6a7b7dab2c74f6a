//! Finds the tests that load nothing of what the build makes. A candidate needs no build of its own for those.

use std::collections::BTreeSet;
use std::path::PathBuf;

use switchback_cancel::Cancel;
use switchback_events::{RepoPath, RepoPathBuf};

use super::Suite;
use crate::error::Result;
use crate::runner::script_output;
use crate::{Mode, TestPlan, Until};

const LIST_FILES: &str =
    r"find . \( -name node_modules -o -name .git -o -name .venv -o -name __pycache__ \) -prune -o -type f -print";

impl Suite {
    /// Whether the plan's tests were seen to open none of the build's output, on the base.
    pub(super) fn needs_no_build(&self, plan: &TestPlan, cancel: &Cancel) -> Result<bool> {
        let is_unwatched = |product: &PathBuf| self.base.base().shared.iter().any(|dir| product.starts_with(dir));
        let can_tell =
            !self.build.steps.is_empty() && !self.runner.compiles() && !self.build.products.iter().any(is_unwatched);
        let Some(tests) = plan.tests.as_ref().filter(|_| can_tell && plan.mode == Mode::Fast) else { return Ok(false) };
        if tests.iter().any(|id| id.split_scope().is_none()) {
            return Ok(false);
        }
        // The lock keeps other candidates from finding out the same.
        let mut known = self.build_records.load_output.lock();
        let unknown: Vec<_> = tests.iter().filter(|id| !known.contains_key(*id)).cloned().collect();
        if !unknown.is_empty() && tests.iter().all(|id| known.get(id) != Some(&true)) {
            let plan = TestPlan { tests: Some(unknown.clone()), mode: Mode::Cold, until: Until::End, ..plan.clone() };
            let loads = self.loads_output(&plan, cancel)?;
            known.extend(unknown.into_iter().filter(|_| !cancel.is_cancelled()).map(|id| (id, loads)));
        }
        Ok(tests.iter().all(|id| known.get(id) == Some(&false)))
    }

    fn loads_output(&self, plan: &TestPlan, cancel: &Cancel) -> Result<bool> {
        let built = self.open(&self.base, Mode::Cold, cancel)?;
        let mut view = built.view;
        let listing = script_output(&mut view, LIST_FILES, &[])?;
        let rewritten = [&built.written[..], self.build_records.rewritten.get().map_or(&[], Vec::as_slice)].concat();
        let is_output = |path: &&RepoPath| !self.base.has_file(path) || rewritten.iter().any(|top| path.is_in(top));
        let files = listing.lines().filter_map(|line| line.strip_prefix("./")).map(RepoPath::new);
        let output: BTreeSet<RepoPathBuf> = files.filter(is_output).map(RepoPath::to_owned).collect();
        let folders = BTreeSet::from_iter(output.iter().map(|path| PathBuf::from(path.folder())));
        let (report, opened) =
            view.watching(&Vec::from_iter(folders), |view| self.run_in(view, &self.base, plan, cancel))?;
        // A test that was cut short may not have come to the build's output yet.
        let has_ended = |id| report.tests.get(id).is_some_and(|result| !result.was_cut_short());
        let is_clear = built.failure.is_none() && plan.tests.iter().flatten().all(has_ended);
        Ok(!is_clear || opened.is_none_or(|opened| opened.iter().any(|path| output.contains(path))))
    }
}

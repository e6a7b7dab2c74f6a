//! A red commit: why it is red, since which commit, and a branch that mends it.

mod account;
mod bisect;
mod diagnosis;
mod forge;
mod revert;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use switchback_cancel::Cancel;
use switchback_events::{Cause, Error, Event, Healing, Remedy, Result, Stop};
use switchback_state::{Ancestry, Head, NewCommit, Revision, State, patch};
use switchback_text as text;

use self::account::HealReport;
use self::diagnosis::Diagnosed;
pub use self::forge::{Forge, PublishOptions, Published, publish};
use self::revert::Undoing;
use crate::branch::Delivery;
use crate::session::{RunOptions, Session, start_run};
use crate::{FixOptions, Run, Workspace};

/// Without a commit that is known to be good, so many are looked at.
const DEEPEST: usize = 1024;

/// What `switchback heal` has besides the options of `fix`. Start from the default, and set fields.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct HealOptions {
    /// A revision on which the tests are known to have passed.
    pub good: Option<String>,
    /// The branch that is red. By default it is the one that is checked out, or that the CI service names.
    pub target: Option<String>,
}

/// Finds out why `HEAD` is red and, if the code is to blame, leaves a branch that mends it. [`Run::heal`] has the
/// evidence, and the text for a pull request. Nothing leaves this machine before [`publish`].
pub fn heal(
    workspace: &Workspace,
    heal: &HealOptions,
    options: &FixOptions,
    cancel: &Cancel,
    progress: &(dyn Fn(&Run) + Sync),
) -> Result<Run> {
    workspace.project.need_git("use `switchback fix`, which needs no commits")?;
    let orders = RunOptions {
        cwd: workspace.project.cwd.clone(),
        options: options.clone(),
        build: None,
        heal: Some(heal.clone()),
    };
    start_run(workspace, &orders, None, cancel, progress)
}

impl Session<'_> {
    pub(crate) fn heal(&self, options: &HealOptions) -> Result<()> {
        let mut base = self.workspace.pin(&self.deadline)?;
        // All that a patch touches may be pushed, or quoted in a pull request.
        Arc::get_mut(&mut base).ok_or_else(|| Error::new("the pinned work tree is in use"))?.ignore_untracked();
        let head = Head::read(&self.workspace.project);
        let ancestry = Ancestry::read(&base, options.good.as_deref(), DEEPEST)?;
        let mut healing = Healing::default();
        healing.commit.clone_from(&ancestry.commits[0].0);
        let of_service = ["GITHUB_HEAD_REF", "GITHUB_REF_NAME", "CI_COMMIT_REF_NAME"]
            .into_iter()
            .filter_map(|it| std::env::var(it).ok());
        healing.target =
            options.target.iter().chain(&ancestry.branch).cloned().chain(of_service).find(|it| !it.is_empty());
        let Revision { state: start, work, .. } = Revision::checked_out(&base, &healing.commit)?;
        if !start.differences(&work).is_empty() {
            let paths = text::list_truncated(start.differences(&work));
            self.note(format!("`heal` works on the last commit, without the uncommitted changes to {paths}"))?;
        }
        let diagnosed = self.diagnose(&start, &ancestry, options.good.is_some(), &mut healing)?;
        let (stop, mended) = match diagnosed {
            Some(diagnosed) => self.remedy(diagnosed, &mut healing)?,
            None if healing.cause == Cause::NotReproduced => (Stop::NothingToFix, None),
            None => (Stop::NotTheCode, None),
        };
        let run = self.run.lock().clone();
        let account = HealReport { healing: &healing, run: &run, start: &start, mended: mended.as_ref() };
        let message = || format!("{}\n\n{}", account.message(), self.trailer());
        let mut commit = mended.as_ref().map(|state| NewCommit::between(&start, state, message()));
        if let Some(culprit) = healing.culprits.first().filter(|_| healing.remedy == Some(Remedy::Revert)) {
            commit = commit.map(|commit| commit.with_submodules_of(&culprit.before));
        }
        let name = format!("heal/{}", healing.target.as_deref().unwrap_or("detached"));
        let branch = match &head {
            Some(head) => self.branch(&Delivery {
                head,
                base: &base,
                commits: commit.as_slice(),
                name: Some(&name),
                judged_by: None,
            })?,
            None => None,
        };
        let title = account.title();
        healing.text = account.text();
        healing.title = title;
        healing.file = self
            .keep("heal.md", &format!("# {}\n\n{}", text::markdown(&healing.title), healing.text))?
            .to_string_lossy()
            .into();
        self.log(Event::Healed(healing))?;
        self.finish(stop, branch)
    }

    /// The state to commit, if there is one: the search's, or failing that a revert.
    fn remedy(
        &self,
        Diagnosed { suite, baseline, tests }: Diagnosed,
        healing: &mut Healing,
    ) -> Result<(Stop, Option<State>)> {
        let start = suite.base().clone();
        let mut brief = self.options.text.clone();
        let undoing = healing.culprits.first().filter(|_| healing.cause == Cause::Regression);
        let undoing = undoing.map(|it| Undoing::of(&start, it)).transpose()?;
        let fallback = match &undoing {
            Some(undoing) => {
                let diff = text::cut(&patch::text(&undoing.change), 6000);
                brief = format!("{brief}\n\nThe tests passed before this change. Keep what it is meant to do.\n{diff}");
                self.phase("trying a revert")?;
                undoing.least(
                    &suite,
                    (&baseline, &self.test_layout(&baseline)?),
                    &tests,
                    &self.deadline.after(self.time_left() / 3),
                )?
            }
            None => None,
        };
        // Tests that cannot start give a search nothing to go by.
        let stop = if tests.is_empty() {
            Stop::NoMoves
        } else {
            self.mend(suite, &Vec::from_iter(tests.iter().map(ToString::to_string)), brief.trim())?.0
        };
        let run = self.run.lock().clone();
        // No commit of this repository can hold an edit of a submodule's file.
        let is_nested = run.files.iter().any(|path| start.base().is_in_nested_repository(path));
        let whole = start.changed(&run.changes).filter(|_| !run.changes.is_empty() && !is_nested);
        if is_nested {
            self.note(format!("a patch of a submodule mends tests; `switchback diff {}` shows it", run.run))?;
        }
        let (remedy, state) = match (whole, fallback) {
            (Some(found), fallback) if run.remaining.is_empty() || fallback.is_none() => {
                let test_layout = self.test_layout(&baseline)?;
                let is_revert = undoing.is_some_and(|it| it.is_whole(&found, &test_layout));
                (if is_revert { Remedy::Revert } else { Remedy::Fix }, found)
            }
            (_, Some(fallback)) => {
                healing.evidence.push(
                    "the search found no fix; with the revert, the red tests pass and no other test fails".into(),
                );
                fallback
            }
            _ => return Ok((stop, None)),
        };
        healing.remedy = Some(remedy);
        Ok((stop, Some(state)))
    }
}

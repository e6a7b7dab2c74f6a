//! The project that each command works on.

use std::ops::{Deref, DerefMut};
use std::path::Path;

use switchback_hints::Result;
use switchback_runs::{Run, find_run, list_runs};
use switchback_settings::{Defaults, trust};
use switchback_workspace::OpenProject;

use crate::{FixOptions, applying};

/// A project, and the places outside it where switchback keeps its runs and its copies.
///
/// It also has the fields `backend` and `trusted_revision`, and the methods `root`, `sessions` and `gc`.
pub struct Workspace(OpenProject);

impl Workspace {
    /// The project at or above `dir`.
    pub fn open(dir: &Path) -> Result<Self> {
        OpenProject::open(dir).map(Self)
    }

    /// Lists the stored runs, newest first. Their [`crate::Stats`] do not count steps or candidates; [`Workspace::run`]
    /// does.
    pub fn runs(&self) -> Result<Vec<Run>> {
        list_runs(self)
    }

    /// The run whose id starts with `prefix`, or the latest.
    pub fn run(&self, prefix: Option<&str>) -> Result<Run> {
        find_run(self, prefix)
    }

    /// Writes a run's patch into the work tree: all of it or none. If the tree has changed since, the patch is merged
    /// and judged again first, which runs the tests.
    pub fn apply(&self, run: &Run) -> Result<crate::Applied> {
        applying::apply_run(self, run)
    }

    /// Returns `usual`, overridden in turn by the user's settings, the project's, the environment's and `flags`.
    pub fn options(&self, mut usual: FixOptions, flags: &Defaults) -> Result<FixOptions> {
        for defaults in Defaults::layers(self)?.iter().chain([flags]) {
            usual.take(defaults);
        }
        Ok(usual)
    }

    /// The settings in the project's file that have no effect, because the user has not trusted its current version.
    pub fn untrusted(&self) -> Result<Vec<String>> {
        trust::untrusted(self)
    }

    /// Trusts the current version of the project's file or, with `false`, revokes trust in all versions.
    pub fn trust(&self, is_trusted: bool) -> Result<()> {
        if is_trusted { trust::grant(self) } else { trust::revoke(self) }
    }

    pub(crate) fn reopen_in(&self, dir: &Path) -> Result<Self> {
        self.0.reopen_in(dir).map(Self)
    }
}

impl Deref for Workspace {
    type Target = OpenProject;

    fn deref(&self) -> &OpenProject {
        &self.0
    }
}

impl DerefMut for Workspace {
    fn deref_mut(&mut self) -> &mut OpenProject {
        &mut self.0
    }
}

//! What a command gives up between `fork` and `exec`.

use std::io;

use landlock::{AccessFs, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr};
use rustix::thread::UnshareFlags;
use switchback_events::{Context, Result};

pub(super) struct Confinement(Option<RulesetCreated>);

impl Confinement {
    /// Namespaces stop all but one thing: a Unix socket stays connectable through a read-only mount. Kernels with
    /// Landlock 9 can refuse that for every socket that the command did not make itself.
    pub(super) fn for_namespaces() -> Self {
        let rules = || -> Option<RulesetCreated> {
            use landlock::{CompatLevel::HardRequirement, Compatible};
            let handled = AccessFs::ResolveUnix | AccessFs::Refer;
            let ruleset = Ruleset::default().set_compatibility(HardRequirement).handle_access(handled).ok()?;
            // Any ruleset forbids moving files between folders, unless it says otherwise.
            ruleset.create().ok()?.add_rule(PathBeneath::new(PathFd::new("/").ok()?, AccessFs::Refer)).ok()
        };
        Self(rules())
    }

    pub(super) fn duplicate(&self) -> Result<Self> {
        self.0.as_ref().map(RulesetCreated::try_clone).transpose().map(Self).context("cannot copy the Landlock rules")
    }

    pub(super) fn enter(self) -> io::Result<()> {
        // SAFETY: only the IPC namespace is unshared, so no descriptor table changes.
        unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWIPC) }?;
        self.0.map(RulesetCreated::restrict_self).transpose().map(drop).map_err(io::Error::other)
    }
}

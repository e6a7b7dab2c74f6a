//! The restrictions that are applied to a command between `fork` and `exec`.

use std::io;

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, Scope, path_beneath_rules,
};
use rustix::process::{Resource, Rlimit, setrlimit};
use rustix::thread::{CapabilitySet, CapabilitySets, UnshareFlags};
use switchback_error::{Context, Result};

use crate::Limits;
use crate::protocol::AllowedPaths;
use crate::slot::all_but;

pub(crate) struct Confinement {
    rules: Option<RulesetCreated>,
    /// The size limit for each file. Without namespaces there is no size-limited file system, so this is used instead.
    largest_file: Option<u64>,
}

impl Confinement {
    /// The confinement inside namespaces, which leave only one gap: a Unix socket can still be connected to through a
    /// read-only mount. Kernels with Landlock 9 can refuse that for every socket that the command did not make itself.
    pub(crate) fn for_namespaces(apart: bool) -> Self {
        let rules = || -> Option<RulesetCreated> {
            let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
            let ruleset = ruleset.handle_access(AccessFs::ResolveUnix | AccessFs::Refer).ok()?.create().ok()?;
            // Any ruleset forbids moving files between folders, unless it says otherwise.
            ruleset.add_rule(PathBeneath::new(PathFd::new("/").ok()?, AccessFs::Refer)).ok()
        };
        Self { rules: apart.then(rules).flatten(), largest_file: None }
    }

    /// The confinement without namespaces: as much of `allowed` as this kernel's Landlock can enforce.
    pub(crate) fn within(allowed: &AllowedPaths, limits: &Limits) -> Result<Self> {
        let writing = AccessFs::from_write(ABI::V3) | AccessFs::ReadFile;
        let rules = || {
            let mut ruleset = Ruleset::default().handle_access(writing)?;
            if allowed.apart {
                ruleset = ruleset.handle_access(AccessFs::ResolveUnix)?.scope(Scope::from_all(ABI::V6))?;
            }
            let readable = path_beneath_rules(all_but(&allowed.hidden), AccessFs::ReadFile);
            ruleset.create()?.add_rules(readable)?.add_rules(path_beneath_rules(&allowed.writable, writing))
        };
        let rules: Result<_, landlock::RulesetError> = rules();
        Ok(Self { rules: Some(rules.context("cannot set up Landlock")?), largest_file: Some(limits.scratch) })
    }

    pub(crate) fn duplicate(&self) -> Result<Self> {
        let rules = self.rules.as_ref().map(RulesetCreated::try_clone).transpose();
        Ok(Self { rules: rules.context("cannot copy the Landlock rules")?, ..*self })
    }

    pub(crate) fn enter(self) -> io::Result<()> {
        // Errors are ignored, so that a lower limit that the user has already set stays in place.
        let lower = |resource, value| _ = setrlimit(resource, Rlimit { current: value, maximum: value });
        lower(Resource::Core, Some(0));
        if self.largest_file.is_some() {
            lower(Resource::Fsize, self.largest_file);
            // Root keeps only the capability to bypass file permissions, and `no_new_privs` stops it regaining others.
            let held = rustix::thread::capabilities(None)?.permitted & CapabilitySet::DAC_OVERRIDE;
            rustix::thread::set_capabilities(
                None,
                CapabilitySets { effective: held, permitted: held, inheritable: CapabilitySet::empty() },
            )?;
            rustix::thread::set_no_new_privs(true)?;
        } else {
            // SAFETY: only the IPC namespace is unshared, so no descriptor table changes.
            unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWIPC) }?;
        }
        self.rules.map(RulesetCreated::restrict_self).transpose().map(drop).map_err(io::Error::other)
    }
}

/// The version of Landlock that the kernel offers, or 0.
pub(super) fn landlock_version() -> i64 {
    // SAFETY: with this flag and no attributes, the call only reports a number.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>(), 0usize, 1u32) as i64 }.max(0)
}

//! The restrictions that are applied to a command between `fork` and `exec`.

use std::path::Path;
use std::{fs, io};

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, Scope, path_beneath_rules,
};
use rustix::process::{Resource, Rlimit, setrlimit};
use rustix::thread::{CapabilitiesSecureBits, CapabilitySet, CapabilitySets, UnshareFlags};
use switchback_error::{Context, Result};

use crate::Limits;
use crate::protocol::AllowedPaths;
use crate::slot::all_but;

/// The user and the group that services run as, if switchback runs as root. Databases refuse root.
const NOBODY: u32 = 65534;

pub(crate) struct Confinement {
    rules: Option<RulesetCreated>,
    /// The size limit for each file. Without namespaces there is no size-limited file system, so this is used instead.
    largest_file: Option<u64>,
}

impl Confinement {
    /// The confinement inside namespaces, which leave only one gap: a Unix socket can still be connected to through a
    /// read-only mount. Kernels with Landlock 9 can refuse that for every socket that the command did not make itself,
    /// except in `socket_folders`.
    pub(crate) fn for_namespaces(apart: bool, socket_folders: &[&Path]) -> Self {
        let rules = || -> Option<RulesetCreated> {
            let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
            let ruleset = ruleset.handle_access(AccessFs::ResolveUnix | AccessFs::Refer).ok()?.create().ok()?;
            let ruleset = ruleset.add_rules(path_beneath_rules(socket_folders, AccessFs::ResolveUnix)).ok()?;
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
            // A socket in the slot's own folders is one of its services'.
            let own = allowed.writable.iter().filter(|path| allowed.apart && !Path::new(path).starts_with("/dev"));
            let own = own.filter(|path| Path::new(path).is_dir() && landlock_version() >= 9);
            let ruleset = ruleset.create()?.add_rules(path_beneath_rules(own, AccessFs::ResolveUnix))?;
            ruleset.add_rules(readable)?.add_rules(path_beneath_rules(&allowed.writable, writing))
        };
        let rules: Result<_, landlock::RulesetError> = rules();
        Ok(Self { rules: Some(rules.context("cannot set up Landlock")?), largest_file: Some(limits.scratch) })
    }

    pub(crate) fn duplicate(&self) -> Result<Self> {
        let rules = self.rules.as_ref().map(RulesetCreated::try_clone).transpose();
        Ok(Self { rules: rules.context("cannot copy the Landlock rules")?, ..*self })
    }

    pub(crate) fn enter(self, is_service: bool) -> io::Result<()> {
        let leaves_root = is_service && rustix::process::geteuid().is_root();
        // Errors are ignored, so that a lower limit that the user has already set stays in place.
        let lower = |resource, value| _ = setrlimit(resource, Rlimit { current: value, maximum: value });
        lower(Resource::Core, Some(0));
        if self.largest_file.is_some() {
            lower(Resource::Fsize, self.largest_file);
            let is_nobody = leaves_root && become_nobody();
            // Root keeps only the capability to bypass file permissions, and `no_new_privs` stops it regaining others.
            let held = rustix::thread::capabilities(None)?.permitted & CapabilitySet::DAC_OVERRIDE;
            let inheritable = if is_nobody { held } else { CapabilitySet::empty() };
            rustix::thread::set_capabilities(None, CapabilitySets { effective: held, permitted: held, inheritable })?;
            if !inheritable.is_empty() {
                rustix::thread::configure_capability_in_ambient_set(held, true)?;
            }
            rustix::thread::set_no_new_privs(true)?;
        } else {
            // SAFETY: only the IPC namespace is unshared, so no descriptor table changes.
            unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWIPC) }?;
            if leaves_root {
                appear_as_nobody()?;
            }
        }
        self.rules.map(RulesetCreated::restrict_self).transpose().map(drop).map_err(io::Error::other)
    }
}

/// Moves into a user namespace in which root, and all that root owns, has the id of [`NOBODY`].
fn appear_as_nobody() -> io::Result<()> {
    let group = rustix::process::getegid().as_raw();
    // SAFETY: only the user namespace is unshared, so no descriptor table changes.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWUSER) }?;
    fs::write("/proc/self/uid_map", format!("{NOBODY} 0 1"))?;
    fs::write("/proc/self/gid_map", format!("{NOBODY} {group} 1"))
}

/// Changes the user, and keeps the capabilities. Returns whether that was possible: the warden has to be able to read the
/// memory of another user's process, in order to supervise it.
fn become_nobody() -> bool {
    let needed = CapabilitySet::SYS_PTRACE | CapabilitySet::SETUID | CapabilitySet::SETGID | CapabilitySet::KILL;
    rustix::thread::capabilities(None).is_ok_and(|sets| sets.effective.contains(needed))
        && rustix::thread::set_capabilities_secure_bits(CapabilitiesSecureBits::NO_SETUID_FIXUP).is_ok()
        // SAFETY: the calls take only numbers and an empty list, and the process has one thread.
        && unsafe { libc::setgroups(0, std::ptr::null()) == 0 && libc::setgid(NOBODY) == 0 && libc::setuid(NOBODY) == 0 }
}

/// The version of Landlock that the kernel offers, or 0.
pub(super) fn landlock_version() -> i64 {
    // SAFETY: with this flag and no attributes, the call only reports a number.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>(), 0usize, 1u32) as i64 }.max(0)
}

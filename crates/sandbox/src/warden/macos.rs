//! The macOS parts of the warden: Seatbelt and `libproc`. There are no namespaces, so only the portable back end runs.

use std::ffi::{CString, OsString, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{io, ptr};

use rustix::process::{Resource, Rlimit, setrlimit};
use switchback_error::{Context, Result, SystemError};
use switchback_events::RepoPathBuf;

use super::process_tree::TreeProcess;
use crate::Limits;
use crate::guarantees::Restrictions;
use crate::protocol::{AllowedPaths, MountLayout, ViewContents};

unsafe extern "C" {
    fn sandbox_init_with_parameters(
        profile: *const c_char,
        flags: u64,
        parameters: *const *const c_char,
        error: *mut *mut c_char,
    ) -> c_int;
    /// Fills in a numerator and a denominator that turn the kernel's ticks into nanoseconds.
    fn mach_timebase_info(ratio: *mut [u32; 2]) -> c_int;
}

pub(crate) fn own_executable() -> io::Result<PathBuf> {
    std::env::current_exe()
}

pub(crate) fn restrictions() -> Restrictions {
    Restrictions {
        reading: true,
        writing: true,
        signals: true,
        sockets: true,
        orphans: false,
        attributes: true,
        ports: false,
    }
}

/// Does nothing: Seatbelt checks addresses and mode changes itself.
pub(super) fn supervise(_: &AllowedPaths, _: Vec<u16>) -> Result<()> {
    Ok(())
}

/// Does nothing: macOS cannot adopt orphans, so they are found by their session id.
pub(super) fn adopt_orphans() -> io::Result<()> {
    Ok(())
}

pub(super) enum Mounts {}

impl Mounts {
    pub(super) fn new(_: &MountLayout, _: &Limits) -> Result<Self> {
        Err(SystemError::new("macOS has no namespaces"))
    }

    pub(super) fn enter(&mut self, _: &ViewContents) -> Result<()> {
        match *self {}
    }

    pub(super) fn leave(&mut self) -> Result<Vec<RepoPathBuf>> {
        match *self {}
    }

    pub(super) fn save(&self, _: &str) -> Result<()> {
        match *self {}
    }

    pub(super) fn socket_folders(&self) -> Vec<&Path> {
        match *self {}
    }

    pub(super) fn is_full(&self) -> bool {
        match *self {}
    }
}

#[derive(Clone, Default)]
pub(super) struct Confinement {
    profile: CString,
    /// The profile's parameters, as alternating names and values. Paths go here, so that none is parsed as profile
    /// text.
    parameters: Vec<CString>,
    largest_file: Option<u64>,
}

impl Confinement {
    /// An empty profile, since macOS has no namespaces. Seatbelt refuses it, so no command can start with it.
    pub(super) fn for_namespaces(_: bool, _: &[&Path]) -> Self {
        Self::default()
    }

    pub(super) fn within(allowed: &AllowedPaths, limits: &Limits) -> Result<Self> {
        let mut parameters = Vec::new();
        let mut under = |paths: &[OsString]| -> String {
            let filter = |path: &OsString| {
                let name = format!("P{}", parameters.len());
                parameters.extend([name.as_bytes().to_vec(), path.as_bytes().to_vec()]);
                format!(r#"(subpath (param "{name}"))"#)
            };
            paths.iter().map(filter).collect()
        };
        let writable = under(&allowed.writable);
        let hidden = under(&allowed.hidden);
        // When several rules match, the last one wins.
        let mut profile = format!(
            r#"(version 1)(allow default)(deny file-write*)(allow file-write* {writable}(regex "^/dev/(ttys|fd/)[0-9]+$"))"#
        );
        if !hidden.is_empty() {
            profile += &format!("(deny file-read-data {hidden})");
        }
        if allowed.apart {
            profile += r#"(deny network-outbound)(allow network-outbound (remote ip "localhost:*"))"#;
            profile += &format!("(allow network-outbound {writable})(deny signal)(allow signal (target same-sandbox))");
        }
        let parameters: Result<_, _> = parameters.into_iter().map(CString::new).collect();
        let profile = CString::new(profile);
        let parameters = parameters.context("cannot set up Seatbelt")?;
        Ok(Self { profile: profile.context("cannot set up Seatbelt")?, parameters, largest_file: Some(limits.scratch) })
    }

    pub(super) fn duplicate(&self) -> Result<Self> {
        Ok(self.clone())
    }

    pub(super) fn enter(self, _is_service: bool) -> io::Result<()> {
        // Errors are ignored, so that a lower limit that the user has already set stays in place.
        for (resource, value) in [(Resource::Core, Some(0)), (Resource::Fsize, self.largest_file)] {
            let _ = setrlimit(resource, Rlimit { current: value, maximum: value });
        }
        let parameters: Vec<_> =
            self.parameters.iter().map(|parameter| parameter.as_ptr()).chain([ptr::null()]).collect();
        // SAFETY: the strings outlive the call, and the list ends in a null pointer.
        let failed = unsafe {
            sandbox_init_with_parameters(self.profile.as_ptr(), 0, parameters.as_ptr(), &mut ptr::null_mut())
        };
        if failed == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::EPERM)) }
    }
}

/// A type with no values: macOS gives an ordinary user no way to see which files are opened.
pub(super) enum Opens {}

impl Opens {
    pub(super) fn watch(_: &std::path::Path, _: Vec<std::ffi::OsString>) -> Option<Self> {
        None
    }

    pub(super) fn read_events(&mut self) {
        match *self {}
    }

    pub(super) fn finish(self) -> Option<Vec<RepoPathBuf>> {
        match self {}
    }
}

pub(super) fn processes() -> Vec<TreeProcess> {
    let mut pids = vec![0i32; 1 << 15];
    let mut ratio = [1, 1];
    // SAFETY: each call writes within the buffer that it is given.
    let count = unsafe {
        mach_timebase_info(&mut ratio);
        libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&pids[..]) as c_int)
    };
    pids.into_iter().take(count.max(0) as usize).filter_map(|pid| member(pid, ratio)).collect()
}

/// Reads a process's details. `None` for a zombie, and for another user's process.
fn member(pid: i32, [numerator, denominator]: [u32; 2]) -> Option<TreeProcess> {
    // SAFETY: both structures are plain data, and each is the one that its flavour fills.
    let (info, usage, session) = unsafe {
        let (mut info, mut usage): (libc::proc_bsdinfo, libc::rusage_info_v2) = std::mem::zeroed();
        let size = size_of_val(&info) as c_int;
        if libc::proc_pidinfo(pid, libc::PROC_PIDTBSDINFO, 0, (&raw mut info).cast(), size) != size {
            return None;
        }
        libc::proc_pid_rusage(pid, libc::RUSAGE_INFO_V2, (&raw mut usage).cast());
        (info, usage, libc::getsid(pid))
    };
    let ticks = usage.ri_user_time + usage.ri_system_time + usage.ri_child_user_time + usage.ri_child_system_time;
    Some(TreeProcess {
        pid,
        parent: info.pbi_ppid as i32,
        session: Some(session),
        zombie: false,
        cpu: Duration::from_nanos(ticks * u64::from(numerator) / u64::from(denominator.max(1))),
        resident: usage.ri_phys_footprint,
    })
}

/// The process's memory use. The footprint that macOS reports already leaves out shared pages.
pub(super) fn proportional_size(member: &TreeProcess) -> u64 {
    member.resident
}

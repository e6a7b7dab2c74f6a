//! A *keeper* is the parent of one service. It adopts the service's orphans, so that all of them, daemons included, are
//! its descendants and can be told from what tests leave behind.

use std::io;

use rustix::process::{WaitOptions, wait};

use super::system;

/// Forks, between a command's own `fork` and its `exec`. The child returns and becomes the service. The parent stays as
/// its keeper, and ends as the service does.
pub(super) fn fork() -> io::Result<()> {
    system::adopt_orphans()?;
    // SAFETY: this process has just been forked, so it has one thread.
    let service = unsafe { libc::fork() };
    match service {
        -1 => return Err(io::Error::last_os_error()),
        0 => return Ok(()),
        _ => {}
    }
    // SAFETY: the default action runs no code. The warden's handler would write to a descriptor that is closed below.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    // The warden takes a command as started once its descriptors are closed, and a keeper never calls `exec`.
    let names = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten().map(|entry| entry.file_name());
    let descriptors: Vec<i32> = names.filter_map(|name| name.to_str()?.parse().ok()).collect();
    for descriptor in descriptors {
        // SAFETY: nothing in this process uses a descriptor from here on.
        unsafe { libc::close(descriptor) };
    }
    // A command that succeeds may have left a daemon, so only its failure or the last process's end is the service's.
    let mut last = None;
    while let Ok(Some((pid, status))) = rustix::io::retry_on_intr(|| wait(WaitOptions::empty())) {
        last = Some(status);
        if pid.as_raw_pid() == service && status.exit_status() != Some(0) {
            break;
        }
    }
    // SAFETY: both calls end the process without running any of the warden's code.
    unsafe {
        if let Some(signal) = last.and_then(|status| status.terminating_signal()) {
            libc::raise(signal);
        }
        libc::_exit(last.and_then(|status| status.exit_status()).unwrap_or(1))
    }
}

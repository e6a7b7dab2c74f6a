//! Makes views take turns at the ports that they share: those of the host's servers and, where there are no namespaces,
//! those of their own services. The locks are files, so they also hold between two switchback processes.

use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use switchback_cancel::Cancel;

use crate::{Backend, SandboxSettings};

/// Stands for the port of every service that names none.
const UNKNOWN_PORT: u16 = 0;

impl SandboxSettings {
    /// Whether only one view at a time can run tests.
    pub fn takes_turns(&self) -> bool {
        !shared_ports(self).is_empty()
    }
}

/// Waits until no other view has any of the shared ports. The turn lasts until the files are dropped.
pub(crate) fn take(settings: &SandboxSettings, cancel: &Cancel) -> io::Result<Vec<File>> {
    shared_ports(settings).into_iter().map(|port| lock(port, cancel)).collect()
}

fn shared_ports(settings: &SandboxSettings) -> Vec<u16> {
    let mut ports = settings.host_ports.clone();
    if settings.backend == Backend::Portable {
        ports.extend(settings.services.iter().map(|service| service.port.unwrap_or(UNKNOWN_PORT)));
    }
    // With one order for all, no two views wait for each other.
    ports.sort_unstable();
    ports.dedup();
    ports
}

fn lock(port: u16, cancel: &Cancel) -> io::Result<File> {
    let folder = std::env::temp_dir().join(format!("switchback-ports-{}", rustix::process::geteuid().as_raw()));
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    let flags = OFlags::CREATE | OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(folder.join(port.to_string()), flags, Mode::RUSR | Mode::WUSR)?);
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if !cancel.is_cancelled() => std::thread::sleep(Duration::from_millis(10)),
            Err(TryLockError::Error(error)) => return Err(error),
            _ => return Ok(file),
        }
    }
}

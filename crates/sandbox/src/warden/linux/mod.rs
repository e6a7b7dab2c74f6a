//! The Linux parts of the warden: namespaces, overlays, Landlock and `/proc`.

mod confine;
mod namespaces;
mod opens;
mod overlay;
mod supervisor;

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

pub(super) use self::confine::Confinement;
use self::confine::landlock_version;
pub(super) use self::opens::Opens;
pub(super) use self::overlay::Mounts;
pub(super) use self::supervisor::supervise;
use super::process_tree::TreeProcess;
use crate::guarantees::Restrictions;

/// The path of the running executable. It works even after the file has been replaced.
pub(crate) fn own_executable() -> io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

pub(crate) fn restrictions() -> Restrictions {
    let version = landlock_version();
    let is_supervised = supervisor::is_available();
    Restrictions {
        reading: version >= 1,
        writing: version >= 3,
        signals: version >= 6,
        sockets: version >= 9,
        orphans: true,
        attributes: is_supervised,
        ports: is_supervised,
    }
}

/// Makes the warden a subreaper, so that a process that double-forks remains its descendant.
pub(super) fn adopt_orphans() -> io::Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}

pub(super) fn processes() -> Vec<TreeProcess> {
    let pids = fs::read_dir("/proc").into_iter().flatten().flatten();
    pids.filter_map(|entry| member(entry.file_name().to_str()?.parse().ok()?)).collect()
}

fn member(pid: i32) -> Option<TreeProcess> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name comes first, in parentheses, and may hold anything. See proc_pid_stat(5) for the rest.
    let fields: Vec<&str> = str::from_utf8(stat.rsplit(|&b| b == b')').next()?).ok()?.split_whitespace().collect();
    let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
    let ticks: u64 = (14..=17).map(number).sum::<Option<_>>()?;
    Some(TreeProcess {
        pid,
        parent: number(4)? as i32,
        session: None,
        // A process whose first thread has ended shows as a zombie while its other threads run on.
        zombie: fields[0] == "Z" && number(20)? <= 1,
        cpu: Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second()),
        resident: number(24)? * rustix::param::page_size() as u64,
    })
}

/// The process's proportional set size: its resident size, with each shared page divided among its users.
pub(super) fn proportional_size(member: &TreeProcess) -> u64 {
    let rollup = fs::read_to_string(format!("/proc/{}/smaps_rollup", member.pid)).unwrap_or_default();
    let kilobytes =
        rollup.lines().find_map(|line| line.strip_prefix("Pss:")?.split_whitespace().next()?.parse::<u64>().ok());
    kilobytes.map_or(member.resident, |kilobytes| kilobytes << 10)
}

//! The processes below a warden: counting them, weighing them and ending them.

use std::collections::HashSet;
use std::time::Duration;
use std::{fs, io};

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, wait};

use crate::{Exit, Limit, Limits};

pub(super) struct Family {
    parked: HashSet<i32>,
    /// CPU time spent before the watched command began.
    earlier: Duration,
}

pub(super) struct Usage {
    pub(super) cpu: Duration,
    pub(super) exceeded: Option<Limit>,
}

struct Member {
    pid: i32,
    parent: i32,
    zombie: bool,
    /// Its own, and that of the children that it has waited for.
    cpu: Duration,
    resident: u64,
}

impl Family {
    pub(super) fn new() -> io::Result<Self> {
        // A process that forks twice then still has the warden above it.
        rustix::process::set_child_subreaper(Some(getpid()))?;
        Ok(Self { parked: HashSet::new(), earlier: Duration::ZERO })
    }

    /// The children that have ended since the last call.
    pub(super) fn reap(&mut self) -> Vec<(i32, Exit)> {
        let ended = std::iter::from_fn(|| wait(WaitOptions::NOHANG).ok().flatten()).map(|(pid, status)| {
            let signal = || Exit::Signal(status.terminating_signal().unwrap_or_default());
            (pid.as_raw_pid(), status.exit_status().map_or_else(signal, Exit::Code))
        });
        ended.inspect(|(pid, _)| _ = self.parked.remove(pid)).collect()
    }

    pub(super) fn park(&mut self) {
        self.parked = members().iter().map(|member| member.pid).collect();
    }

    pub(super) fn is_parked(&self, pid: i32) -> bool {
        self.parked.contains(&pid)
    }

    pub(super) fn restart_clock(&mut self) {
        self.earlier = cpu(&if self.parked.is_empty() { Vec::new() } else { members() });
    }

    pub(super) fn usage(&self, limits: &Limits) -> Usage {
        let members = members();
        // Resident sizes count a page once for each process that shares it, so the exact, slower sum decides.
        let heavy = members.iter().map(|member| member.resident).sum::<u64>() > limits.memory
            && members.iter().map(|member| proportional_size(member.pid)).sum::<u64>() > limits.memory;
        let exceeded =
            if members.len() > limits.processes { Some(Limit::Processes) } else { heavy.then_some(Limit::Memory) };
        Usage { cpu: cpu(&members).saturating_sub(self.earlier), exceeded }
    }

    /// Returns once the processes are gone, and says whether parked ones remain.
    pub(super) fn kill(&mut self, parked_too: bool) -> bool {
        for round in 0.. {
            // Strays that multiply faster than they are picked off cost the parked their lives too.
            if parked_too || round == 20 {
                self.parked.clear();
            }
            self.reap();
            if self.parked.is_empty() {
                if wait(WaitOptions::NOHANG).is_err() {
                    break;
                }
                if getpid().is_init() {
                    // SAFETY: no memory is involved. For the first process of a namespace, -1 is all the others in it.
                    unsafe { libc::kill(-1, libc::SIGKILL) };
                    while wait(WaitOptions::empty()).is_ok() {}
                    continue;
                }
            }
            let mut strays = members();
            strays.retain(|member| !member.zombie && !self.parked.contains(&member.pid));
            if strays.is_empty() && !self.parked.is_empty() {
                break;
            }
            for pid in strays.iter().filter_map(|member| Pid::from_raw(member.pid)) {
                let _ = kill_process(pid, Signal::KILL);
            }
            std::thread::sleep(Duration::from_micros(500));
        }
        !self.parked.is_empty()
    }
}

/// The CPU time of `members`, and of all that the warden has reaped.
fn cpu(members: &[Member]) -> Duration {
    // SAFETY: `rusage` is plain data, and `getrusage` writes only within it.
    let reaped = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        [usage.ru_utime, usage.ru_stime]
    };
    let reaped = reaped.map(|time| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000));
    members.iter().map(|member| member.cpu).chain(reaped).sum()
}

/// Every descendant of the warden.
fn members() -> Vec<Member> {
    let pids = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut others: Vec<_> = pids.filter_map(|entry| member(entry.file_name().to_str()?.parse().ok()?)).collect();
    let (mut family, mut known) = (Vec::new(), HashSet::from([getpid().as_raw_pid()]));
    loop {
        let before = family.len();
        family.extend(others.extract_if(.., |member| known.contains(&member.parent) && known.insert(member.pid)));
        if family.len() == before {
            return family;
        }
    }
}

fn member(pid: i32) -> Option<Member> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name comes first, in parentheses, and may hold anything. See proc_pid_stat(5) for the rest.
    let fields: Vec<&str> = str::from_utf8(stat.rsplit(|&b| b == b')').next()?).ok()?.split_whitespace().collect();
    let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
    let ticks: u64 = (14..=17).map(number).sum::<Option<_>>()?;
    Some(Member {
        pid,
        parent: number(4)? as i32,
        // A process whose first thread has ended shows as a zombie while its other threads run on.
        zombie: fields[0] == "Z" && number(20)? <= 1,
        cpu: Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second()),
        resident: number(24)? * rustix::param::page_size() as u64,
    })
}

fn proportional_size(pid: i32) -> u64 {
    let rollup = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).unwrap_or_default();
    let kilobytes =
        rollup.lines().find_map(|line| line.strip_prefix("Pss:")?.split_whitespace().next()?.parse::<u64>().ok());
    kilobytes.map_or_else(|| member(pid).map_or(0, |member| member.resident), |kilobytes| kilobytes << 10)
}

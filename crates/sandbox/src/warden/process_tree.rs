//! Tracks the descendants of a warden: counts them, measures their CPU time and memory, and kills them.

use std::collections::HashSet;
use std::io;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, wait};

use super::system;
use crate::{Exit, Limit, Limits};

/// How long a service has to end, once it is asked to.
const GRACE: Duration = Duration::from_secs(10);

pub(super) struct ProcessTree {
    /// The pids of the services' keepers.
    keepers: HashSet<i32>,
    ended_services: Vec<(i32, Exit)>,
    parked: HashSet<i32>,
    /// The pids of the commands started so far, each of which is a session leader.
    leaders: HashSet<i32>,
    /// CPU time spent before the watched command began.
    earlier: Duration,
}

pub(super) struct Usage {
    pub(super) cpu: Duration,
    pub(super) exceeded: Option<Limit>,
}

pub(super) struct TreeProcess {
    pub(super) pid: i32,
    pub(super) parent: i32,
    /// The process's session id. Set only on systems where the warden cannot adopt orphans.
    pub(super) session: Option<i32>,
    pub(super) zombie: bool,
    /// The CPU time of the process, and of the children that it has waited for.
    pub(super) cpu: Duration,
    pub(super) resident: u64,
}

impl ProcessTree {
    pub(super) fn new() -> io::Result<Self> {
        system::adopt_orphans()?;
        Ok(Self {
            keepers: HashSet::new(),
            ended_services: Vec::new(),
            parked: HashSet::new(),
            leaders: HashSet::new(),
            earlier: Duration::ZERO,
        })
    }

    /// Reaps the children that have ended since the last call, and returns each one's pid and exit.
    pub(super) fn reap(&mut self) -> Vec<(i32, Exit)> {
        let ended = std::iter::from_fn(|| wait(WaitOptions::NOHANG).ok().flatten()).map(|(pid, status)| {
            let signal = || Exit::Signal(status.terminating_signal().unwrap_or_default());
            (pid.as_raw_pid(), status.exit_status().map_or_else(signal, Exit::Code))
        });
        let ended: Vec<_> = ended.collect();
        for &(pid, exit) in &ended {
            self.parked.remove(&pid);
            if self.keepers.remove(&pid) {
                self.ended_services.push((pid, exit));
            }
        }
        ended
    }

    pub(super) fn track_service(&mut self, keeper: i32) {
        self.leaders.insert(keeper);
        self.keepers.insert(keeper);
    }

    pub(super) fn has_services(&self) -> bool {
        !self.keepers.is_empty()
    }

    pub(super) fn ended_services(&mut self) -> Vec<(i32, Exit)> {
        self.reap();
        self.ended_services.clone()
    }

    /// Kills every process. With `gently`, the services are first asked to end.
    pub(super) fn stop_services(&mut self, gently: bool) {
        let began = Instant::now();
        let mut asked = HashSet::new();
        while gently && self.has_services() && began.elapsed() < GRACE {
            // A server ends its own children in the right order. Those of a shell come to the keeper when it has ended.
            for member in self.members().iter().filter(|member| self.keepers.contains(&member.parent)) {
                if let Some(pid) = Pid::from_raw(member.pid).filter(|_| asked.insert(member.pid)) {
                    let _ = kill_process(pid, Signal::TERM);
                }
            }
            std::thread::sleep(Duration::from_millis(2));
            self.reap();
        }
        self.keepers.clear();
        self.kill(true);
        self.ended_services.clear();
    }

    /// Whether no process is to outlive a command.
    fn spares_none(&self) -> bool {
        self.parked.is_empty() && self.keepers.is_empty()
    }

    pub(super) fn park(&mut self) {
        self.parked = self.members().iter().map(|member| member.pid).collect();
    }

    pub(super) fn is_parked(&self, pid: i32) -> bool {
        self.parked.contains(&pid)
    }

    /// Notes a command that has been started or resumed, and counts CPU time from here.
    pub(super) fn track_command(&mut self, pid: i32) {
        self.leaders.insert(pid);
        self.earlier = cpu(&if self.spares_none() { Vec::new() } else { self.members() });
    }

    pub(super) fn usage(&self, limits: &Limits) -> Usage {
        let members = self.members();
        // Resident sizes count a shared page once for each process, so confirm with the slower proportional sizes.
        let heavy = members.iter().map(|member| member.resident).sum::<u64>() > limits.memory
            && members.iter().map(system::proportional_size).sum::<u64>() > limits.memory;
        let exceeded =
            if members.len() > limits.processes { Some(Limit::Processes) } else { heavy.then_some(Limit::Memory) };
        Usage { cpu: cpu(&members).saturating_sub(self.earlier), exceeded }
    }

    /// Kills every process but the services, or only those that are not parked, and waits until they are gone. Returns
    /// whether parked processes remain.
    pub(super) fn kill(&mut self, parked_too: bool) -> bool {
        for round in 0.. {
            // If processes multiply faster than they can be killed one by one, spare none.
            if parked_too || round == 20 {
                self.parked.clear();
            }
            if round == 200 {
                self.ended_services.extend(self.keepers.drain().map(|pid| (pid, Exit::Limit(Limit::Processes))));
            }
            self.reap();
            if self.spares_none() {
                if wait(WaitOptions::NOHANG).is_err() && (cfg!(target_os = "linux") || self.members().is_empty()) {
                    self.leaders.clear();
                    break;
                }
                if getpid().is_init() {
                    // SAFETY: no memory is involved. For the first process of a namespace, -1 is all the others in it.
                    unsafe { libc::kill(-1, libc::SIGKILL) };
                    while wait(WaitOptions::empty()).is_ok() {}
                    continue;
                }
            }
            let mut strays = self.members();
            let mut services = self.keepers.clone();
            strays.retain(|member| {
                if services.contains(&member.parent) {
                    services.insert(member.pid);
                }
                !member.zombie && !self.parked.contains(&member.pid) && !services.contains(&member.pid)
            });
            if strays.is_empty() && !self.spares_none() {
                break;
            }
            for pid in strays.iter().filter_map(|member| Pid::from_raw(member.pid)) {
                let _ = kill_process(pid, Signal::KILL);
            }
            std::thread::sleep(Duration::from_micros(500));
        }
        !self.parked.is_empty()
    }

    /// Every descendant of the warden, each after its parent.
    fn members(&self) -> Vec<TreeProcess> {
        let mut others = system::processes();
        let mut family = Vec::new();
        let mut known = HashSet::from([getpid().as_raw_pid()]);
        let is_orphan = |member: &TreeProcess| member.session.is_some_and(|session| self.leaders.contains(&session));
        loop {
            let before = family.len();
            family.extend(others.extract_if(.., |process| {
                (known.contains(&process.parent) || is_orphan(process)) && known.insert(process.pid)
            }));
            if family.len() == before {
                return family;
            }
        }
    }
}

/// The CPU time of `members`, plus that of every process that the warden has reaped.
fn cpu(members: &[TreeProcess]) -> Duration {
    // SAFETY: `rusage` is plain data, and `getrusage` writes only within it.
    let reaped = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        [usage.ru_utime, usage.ru_stime]
    };
    let reaped = reaped.map(|time| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000));
    members.iter().map(|member| member.cpu).chain(reaped).sum()
}

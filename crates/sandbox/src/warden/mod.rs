//! The helper process that is the parent of every command. It is this same executable, started again.
//!
//! It uses little memory, so it forks quickly, and has one thread, so it can run ordinary Rust code in new namespaces.
//! Without namespaces, a second thread supervises system calls. When switchback exits, for whatever reason, the socket
//! closes and the warden kills every process that it started.

mod keeper;
mod process_tree;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod system;

use std::io::{self, Read};
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use switchback_error::{Context, Result, SystemError};

use self::process_tree::ProcessTree;
use self::system::{Confinement, Mounts, Opens};
pub(crate) use self::system::{own_executable, restrictions};
use crate::protocol::{Program, WardenReply, WardenRequest, WardenSetup, receive, send};
use crate::{Exit, Limit, Limits, probe};

/// The environment variable that makes this executable run as a warden. It is set nowhere else.
pub(crate) const MARK: &str = "SWITCHBACK_INTERNAL_WARDEN";
/// How often limits are checked.
const TICK: Duration = Duration::from_millis(20);
/// Without namespaces a check reads every process of the machine. It is then made less often, but at least this often.
const LONGEST_TICK: Duration = Duration::from_millis(100);

/// The warden's entry point. It runs before `main`, so any program that embeds switchback can act as its own warden
/// with no extra code.
#[used]
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
pub(crate) static ENTRY: extern "C" fn() = {
    extern "C" fn entry() {
        if std::env::var_os(MARK).is_some() {
            std::process::exit(i32::from(main().is_err()));
        }
        if let Ok(ports) = std::env::var(probe::MARK) {
            std::process::exit(i32::from(probe::main(&ports).is_err()));
        }
    }
    entry
};

fn main() -> io::Result<()> {
    // SAFETY: ignoring a signal runs no code. Commands get the default back when they are spawned.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    rustix::process::setsid()?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (setup, _) = receive::<WardenSetup>(&socket)?;
    let temporary =
        if let WardenSetup::Portable(allowed, ..) = &setup { Some(allowed.temporary.clone()) } else { None };
    let result = match Warden::new(setup) {
        Ok((mut warden, listeners)) => {
            let fds: Vec<_> = listeners.iter().map(AsFd::as_fd).collect();
            let result = send(&socket, &WardenReply::Done, &fds).and_then(|()| warden.serve(&socket));
            warden.family.stop_services(warden.mounts.is_none());
            result
        }
        Err(error) => send(&socket, &WardenReply::Failed(error), &[]),
    };
    temporary.map_or(Ok(()), |folder| switchback_state::remove_tree(folder.as_ref())).and(result)
}

struct Warden {
    mounts: Option<Mounts>,
    confinement: Option<Confinement>,
    limits: Option<Limits>,
    family: ProcessTree,
    opens: Option<Opens>,
    /// The process whose end is reported, and when its limits are next checked.
    watched: Option<(i32, Instant)>,
}

impl Warden {
    fn new(setup: WardenSetup) -> Result<(Self, Vec<TcpListener>)> {
        let (mounts, confinement, limits, ports) = match setup {
            WardenSetup::Unconfined => (None, None, None, Vec::new()),
            WardenSetup::Overlay(layout, limits) => {
                let mounts = Mounts::new(&layout, &limits)?;
                (Some(mounts), Some(Confinement::for_namespaces(layout.apart, &[])), Some(limits), layout.host_ports)
            }
            WardenSetup::Portable(allowed, limits, host_ports) => {
                system::supervise(&allowed, host_ports)?;
                (None, Some(Confinement::within(&allowed, &limits)?), Some(limits), Vec::new())
            }
        };
        let listen =
            |port: &u16| TcpListener::bind(("127.0.0.1", *port)).context(format_args!("cannot open port {port}"));
        let family = ProcessTree::new().context("cannot adopt orphaned processes")?;
        Ok((
            Self { mounts, confinement, limits, family, opens: None, watched: None },
            ports.iter().map(listen).collect::<Result<_>>()?,
        ))
    }

    fn serve(&mut self, socket: &UnixStream) -> io::Result<()> {
        let (mut deaths, signals) = UnixStream::pair()?;
        signal_hook::low_level::pipe::register(libc::SIGCHLD, signals)?;
        loop {
            let wait = self.watched.and_then(|(_, due)| Timespec::try_from(due - Instant::now()).ok());
            let mut fds = [PollFd::new(socket, PollFlags::IN), PollFd::new(&deaths, PollFlags::IN)];
            rustix::io::retry_on_intr(|| poll(&mut fds, wait.as_ref()))?;
            let [asked, died] = fds.map(|fd| !fd.revents().is_empty());
            if died {
                let _ = deaths.read(&mut [0; 256])?;
            }
            if let Some(reply) = self.watch() {
                send(socket, &reply, &[])?;
            }
            if asked {
                let (request, fds) = receive(socket)?;
                if let Some(reply) = self.answer(request, fds).unwrap_or_else(|error| Some(WardenReply::Failed(error)))
                {
                    send(socket, &reply, &[])?;
                }
            }
        }
    }

    /// Checks on the watched process. Returns its exit if it has ended or hit a limit, or its CPU usage if a report is
    /// due.
    fn watch(&mut self) -> Option<WardenReply> {
        let ended = self.family.reap();
        self.opens.as_mut().map(Opens::read_events);
        let (pid, due) = self.watched?;
        let exit = match ended.into_iter().find(|(ended, _)| *ended == pid) {
            Some((_, Exit::Signal(libc::SIGXFSZ))) => Exit::Limit(Limit::Scratch),
            Some((_, exit)) if exit != Exit::Code(0) => self.full().map_or(exit, Exit::Limit),
            Some((_, exit)) => exit,
            None if Instant::now() < due => return None,
            None => {
                let began = Instant::now();
                let usage = self.limits.as_ref().map(|limits| self.family.usage(limits));
                self.watched = Some((pid, began + (began.elapsed() * 20).clamp(TICK, LONGEST_TICK)));
                let usage = usage?;
                let Some(limit) = usage.exceeded.or_else(|| self.full()) else {
                    return Some(WardenReply::Usage(usage.cpu));
                };
                self.family.kill(true);
                Exit::Limit(limit)
            }
        };
        self.watched = None;
        Some(WardenReply::Exited(exit))
    }

    fn full(&self) -> Option<Limit> {
        self.mounts.as_ref().is_some_and(Mounts::is_full).then_some(Limit::Scratch)
    }

    fn answer(&mut self, request: WardenRequest, fds: Vec<OwnedFd>) -> Result<Option<WardenReply>> {
        Ok(Some(match request {
            WardenRequest::Enter(contents) => {
                self.mounts.as_mut().map(|mounts| mounts.enter(&contents)).transpose()?;
                WardenReply::Done
            }
            WardenRequest::Spawn(program) => {
                let pid = self.spawn(program, fds, false)?;
                self.begin(pid);
                WardenReply::Started { pid }
            }
            WardenRequest::SpawnService(program) => {
                let pid = self.spawn(program, fds, true)?;
                self.family.track_service(pid);
                WardenReply::Started { pid }
            }
            WardenRequest::EndedServices => WardenReply::Ended(self.family.ended_services()),
            WardenRequest::StopServices { gently } => {
                self.family.stop_services(gently);
                WardenReply::Done
            }
            WardenRequest::Snapshot { name } => {
                self.mounts.as_ref().map(|mounts| mounts.save(&name)).transpose()?;
                WardenReply::Done
            }
            WardenRequest::Resume { pid } if self.family.is_parked(pid) => {
                self.begin(pid);
                return Ok(None);
            }
            WardenRequest::Resume { .. } => WardenReply::Exited(Exit::Signal(libc::SIGKILL)),
            WardenRequest::Park => {
                self.watched = None;
                self.family.park();
                WardenReply::Done
            }
            WardenRequest::Stop { parked_too } => {
                self.watched = None;
                WardenReply::Stopped { parked_alive: self.family.kill(parked_too) }
            }
            WardenRequest::Watch { root, folders } => {
                self.opens = Opens::watch(root.as_ref(), folders);
                WardenReply::Done
            }
            WardenRequest::Unwatch => WardenReply::Opened(self.opens.take().and_then(Opens::finish)),
            WardenRequest::Leave => {
                WardenReply::Written(self.mounts.as_mut().map(Mounts::leave).transpose()?.unwrap_or_default())
            }
        }))
    }

    fn begin(&mut self, pid: i32) {
        self.family.track_command(pid);
        self.watched = Some((pid, Instant::now() + TICK));
    }

    fn spawn(&self, Program { argv, env, dir }: Program, fds: Vec<OwnedFd>, is_service: bool) -> Result<i32> {
        let (Some((program, args)), Ok([stdin, stdout, stderr])) = (argv.split_first(), <[_; 3]>::try_from(fds)) else {
            return Err(SystemError::new("the command is empty"));
        };
        let mut command = std::process::Command::new(program);
        command.args(args).env_clear().envs(env).current_dir(dir).stdin(stdin).stdout(stdout).stderr(stderr);
        let mut confinement = match &self.mounts {
            Some(mounts) if self.family.has_services() => {
                Some(Confinement::for_namespaces(true, &mounts.socket_folders()))
            }
            _ => self.confinement.as_ref().map(Confinement::duplicate).transpose()?,
        };
        let prepare = move || {
            rustix::process::setsid()?;
            confinement.take().map_or(Ok(()), |confinement| confinement.enter(is_service))?;
            if is_service { keeper::fork() } else { Ok(()) }
        };
        // SAFETY: the warden's only other thread holds no lock but the allocator's, which the C library releases for a
        // fork. So the child may run any code.
        unsafe { command.pre_exec(prepare) };
        let child = command.spawn().context(format_args!("cannot start `{}`", program.display()))?;
        Ok(child.id() as i32)
    }
}

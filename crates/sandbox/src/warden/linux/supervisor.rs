//! Decides on the system calls that Landlock cannot filter: which address a command connects to, and which file's mode
//! or times it changes. A seccomp filter pauses each such call until a thread of the warden has checked its arguments.
//!
//! The kernel reads the arguments again afterwards, so a program that races to swap them can get past the check. That
//! cannot happen by accident, and only namespaces rule it out. See seccomp_unotify(2).

mod attributes;
mod network;

use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::{OnceLock, mpsc};

use libc::{c_long, seccomp_data, sock_filter};
use rustix::io::Errno;
use switchback_error::{Context, Result};

use self::attributes::Attributes;
use self::network::Network;
use crate::protocol::AllowedPaths;

/// Seccomp's identifier for this architecture. Calls of other architectures have different numbers, and are refused.
const ARCHITECTURE: Option<u32> = if cfg!(target_arch = "x86_64") {
    Some(0xc000_003e)
} else if cfg!(target_arch = "aarch64") {
    Some(0xc000_00b7)
} else {
    None
};
/// Calls of the x32 interface have this bit in their numbers.
const X32: u32 = 0x4000_0000;

/// A system call that is paused until the supervisor decides on it.
struct SystemCall {
    thread: u32,
    number: c_long,
    args: [u64; 6],
}

impl SystemCall {
    /// Reads up to `length` bytes of the caller's memory.
    fn read(&self, address: u64, length: usize) -> Result<Vec<u8>, Errno> {
        let memory = File::open(format!("/proc/{}/mem", self.thread)).or(Err(Errno::PERM))?;
        let mut bytes = vec![0; length];
        let count = memory.read_at(&mut bytes, address).or(Err(Errno::FAULT))?;
        bytes.truncate(count);
        Ok(bytes)
    }

    /// The `/proc` path of the caller's file descriptor `number`.
    fn descriptor(&self, number: u64) -> String {
        format!("/proc/{}/fd/{}", self.thread, number as i32)
    }
}

/// Whether calls can be supervised here. That needs Linux 5.7, permission to read a child's memory, and no other
/// supervisor.
pub(super) fn is_available() -> bool {
    static AVAILABLE: OnceLock<bool> = OnceLock::new();
    *AVAILABLE.get_or_init(|| {
        let yama = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
        // A filter applies only to the thread that installs it, so try one on a throw-away thread.
        let try_a_filter = || std::thread::spawn(|| install(&[answer(libc::SECCOMP_RET_ALLOW)]).is_ok()).join();
        ARCHITECTURE.is_some() && !matches!(yama.trim(), "2" | "3") && try_a_filter().unwrap_or(false)
    })
}

/// Puts this thread, and so each command that it starts, under supervision, if the system allows that.
pub(in crate::warden) fn supervise(allowed: &AllowedPaths, host_ports: Vec<u16>) -> Result<()> {
    if !is_available() {
        return Ok(());
    }
    let attributes = Attributes::within(&allowed.writable);
    let network = Network::new(host_ports);
    let (sender, receiver) = mpsc::channel();
    // Start the supervisor's thread first, so that the filter does not apply to it.
    std::thread::Builder::new()
        .spawn(move || receiver.recv().map(|listener| serve(&listener, &attributes, network)))
        .context("cannot start the supervisor")?;
    let listener = install(&filter(allowed.apart)).context("cannot set up seccomp")?;
    sender.send(listener).context("cannot start the supervisor")
}

fn serve(listener: &OwnedFd, attributes: &Attributes, mut network: Network) {
    loop {
        // SAFETY: the structure is plain data, which the kernel wants zeroed, and is the one that this request fills.
        let (status, notice) = unsafe {
            let mut notice: libc::seccomp_notif = std::mem::zeroed();
            (libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice), notice)
        };
        if status != 0 {
            match io::Error::last_os_error().raw_os_error() {
                // A signal came, or the caller is gone.
                Some(libc::EINTR | libc::ENOENT) => continue,
                // Without a listener, each supervised call fails.
                _ => return,
            }
        }
        let call = SystemCall { thread: notice.pid, number: notice.data.nr.into(), args: notice.data.args };
        let ruling = if network::CALLS.contains(&call.number) { network.check(&call) } else { attributes.check(&call) };
        let (error, flags) = match ruling {
            Ok(()) => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Err(errno) => (-errno.raw_os_error(), 0),
        };
        let mut response = libc::seccomp_notif_resp { id: notice.id, val: 0, error, flags };
        // SAFETY: the structure is the one that this request reads. The request fails only if the caller is gone.
        unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) };
    }
}

fn filter(with_network: bool) -> Vec<sock_filter> {
    let allow = answer(libc::SECCOMP_RET_ALLOW);
    let ask = answer(libc::SECCOMP_RET_USER_NOTIF);
    let unknown = answer(libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32);
    let mut program = vec![
        load(offset_of!(seccomp_data, arch)),
        skip(libc::BPF_JEQ, ARCHITECTURE.unwrap_or_default(), 1, 0),
        unknown,
        load(offset_of!(seccomp_data, nr)),
    ];
    program.extend([skip(libc::BPF_JGE, X32, 0, 1), unknown]);
    // Operations through io_uring bypass the filter, so disable it. Programs already cope without it on older kernels.
    program.extend([skip(libc::BPF_JEQ, libc::SYS_io_uring_setup as u32, 0, 1), unknown]);
    let mut supervised: Vec<_> = attributes::calls().collect();
    if with_network {
        // `send` is a `sendto` with an address of length zero, which needs no check.
        let address_length = load(offset_of!(seccomp_data, args) + 5 * size_of::<u64>());
        let is_sendto = skip(libc::BPF_JEQ, libc::SYS_sendto as u32, 0, 4);
        program.extend([is_sendto, address_length, skip(libc::BPF_JEQ, 0, 0, 1), allow, ask]);
        supervised.extend(network::CALLS);
    }
    for number in supervised {
        program.extend([skip(libc::BPF_JEQ, number as u32, 0, 1), ask]);
    }
    program.push(allow);
    program
}

fn load(offset: usize) -> sock_filter {
    sock_filter { code: (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16, jt: 0, jf: 0, k: offset as u32 }
}

/// A BPF jump: compares the loaded word with `value`, and skips `if_true` or `if_false` instructions.
fn skip(comparison: u32, value: u32, if_true: u8, if_false: u8) -> sock_filter {
    sock_filter { code: (libc::BPF_JMP | comparison | libc::BPF_K) as u16, jt: if_true, jf: if_false, k: value }
}

fn answer(action: u32) -> sock_filter {
    sock_filter { code: (libc::BPF_RET | libc::BPF_K) as u16, jt: 0, jf: 0, k: action }
}

/// Installs a seccomp filter on this thread, and returns the descriptor on which the paused calls arrive.
fn install(filter: &[sock_filter]) -> io::Result<OwnedFd> {
    rustix::thread::set_no_new_privs(true)?;
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut() };
    // The last flag is only a version check: kernels that cannot resume a paused call refuse it.
    let needed = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER
        | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW
        | libc::SECCOMP_FILTER_FLAG_TSYNC_ESRCH;
    // Since Linux 5.19, signals can be kept from interrupting a call that is being looked at.
    for flags in [needed | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, needed] {
        // SAFETY: the program outlives the call, which only reads it.
        let listener = unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) };
        if listener >= 0 {
            // SAFETY: the descriptor is new, so nothing else owns it.
            return Ok(unsafe { OwnedFd::from_raw_fd(listener as i32) });
        }
    }
    Err(io::Error::last_os_error())
}

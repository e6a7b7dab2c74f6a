//! Lets a command reach only its own servers on the loopback, and the ports that the settings name. Everything else
//! fails as it would in a network namespace.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::mem::offset_of;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use libc::{c_long, mmsghdr, msghdr};
use rustix::io::Errno;

use super::SystemCall;
use crate::warden::system::processes;

pub(super) const CALLS: [c_long; 4] = [libc::SYS_connect, libc::SYS_sendto, libc::SYS_sendmsg, libc::SYS_sendmmsg];

pub(super) struct Network {
    host_ports: Vec<u16>,
    /// A cache of the inodes of the sockets that the commands hold.
    own_sockets: HashSet<u64>,
}

impl Network {
    pub(super) fn new(host_ports: Vec<u16>) -> Self {
        Self { host_ports, own_sockets: HashSet::new() }
    }

    pub(super) fn check(&mut self, call: &SystemCall) -> Result<(), Errno> {
        for (address, length) in destinations(call)? {
            if address == 0 || length == 0 {
                continue;
            }
            let bytes = call.read(address, size_of::<libc::sockaddr_in6>().min(length as usize))?;
            if let Some(target) = internet_address(call, &bytes)? {
                self.check_target(call, target)?;
            }
        }
        Ok(())
    }

    fn check_target(&mut self, call: &SystemCall, target: SocketAddr) -> Result<(), Errno> {
        let host = match target.ip().to_canonical() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            host if host.is_loopback() => host,
            _ => return Err(Errno::NETUNREACH),
        };
        let mut name = [0; 32];
        let length = rustix::fs::getxattr(call.descriptor(call.args[0]), "system.sockprotoname", &mut name)?;
        let protocol = match &name[..length] {
            [b'T', b'C', b'P', ..] | [b'M', b'P', b'T', b'C', b'P', ..] => "tcp",
            [b'U', b'D', b'P', ..] => "udp",
            _ => return Err(Errno::NETUNREACH),
        };
        if protocol == "tcp" && self.host_ports.contains(&target.port()) {
            return Ok(());
        }
        let mut is_foreign = false;
        for (address, inode) in servers(call.thread, protocol) {
            let takes_any = address.ip().is_unspecified() && (address.is_ipv6() || host.is_ipv4());
            if address.port() == target.port() && (takes_any || address.ip().to_canonical() == host) {
                if self.is_own(inode) {
                    return Ok(());
                }
                is_foreign = true;
            }
        }
        // If nothing listens, the kernel says so in its usual way.
        if is_foreign { Err(Errno::CONNREFUSED) } else { Ok(()) }
    }

    fn is_own(&mut self, inode: u64) -> bool {
        if !self.own_sockets.contains(&inode) {
            self.own_sockets = descendants().into_iter().flat_map(sockets_of).collect();
        }
        self.own_sockets.contains(&inode)
    }
}

/// A pointer into the caller's memory, and a length, for each destination address of the call.
fn destinations(call: &SystemCall) -> Result<Vec<(u64, u32)>, Errno> {
    let of_message = |header: u64| {
        let bytes = call.read(header, size_of::<msghdr>())?;
        let address = field(&bytes, offset_of!(msghdr, msg_name))?;
        let length = field(&bytes, offset_of!(msghdr, msg_namelen))?;
        Ok((u64::from_ne_bytes(address), u32::from_ne_bytes(length)))
    };
    let [_, second, third, _, fifth, sixth] = call.args;
    match call.number {
        libc::SYS_connect => Ok(vec![(second, third as u32)]),
        libc::SYS_sendto => Ok(vec![(fifth, sixth as u32)]),
        libc::SYS_sendmsg => Ok(vec![of_message(second)?]),
        _ => {
            let count = (third as u32).min(libc::UIO_MAXIOV as u32) as usize;
            (0..count).map(|index| of_message(second.wrapping_add((index * size_of::<mmsghdr>()) as u64))).collect()
        }
    }
}

/// Parses a socket address. `None` if it is not a network address, such as that of a Unix socket.
fn internet_address(call: &SystemCall, bytes: &[u8]) -> Result<Option<SocketAddr>, Errno> {
    let host: IpAddr = match u16::from_ne_bytes(field(bytes, 0)?).into() {
        libc::AF_UNIX | libc::AF_NETLINK => return Ok(None),
        // `AF_UNSPEC` makes `connect` dissolve a connection, but for a datagram it means IPv4.
        libc::AF_UNSPEC if call.number == libc::SYS_connect => return Ok(None),
        libc::AF_INET | libc::AF_UNSPEC => field::<4>(bytes, offset_of!(libc::sockaddr_in, sin_addr))?.into(),
        libc::AF_INET6 => field::<16>(bytes, offset_of!(libc::sockaddr_in6, sin6_addr))?.into(),
        _ => return Err(Errno::NETUNREACH),
    };
    let port = u16::from_be_bytes(field(bytes, offset_of!(libc::sockaddr_in, sin_port))?);
    Ok(Some(SocketAddr::new(host, port)))
}

fn field<const LENGTH: usize>(structure: &[u8], offset: usize) -> Result<[u8; LENGTH], Errno> {
    structure.get(offset..).and_then(|rest| rest.first_chunk().copied()).ok_or(Errno::INVAL)
}

/// The address and the inode of each socket that could take a connection or a datagram. See proc_net(5).
fn servers(thread: u32, protocol: &'static str) -> impl Iterator<Item = (SocketAddr, u64)> {
    const LISTENING: &str = "0A";
    let tables =
        ["", "6"].into_iter().filter_map(move |v| File::open(format!("/proc/{thread}/net/{protocol}{v}")).ok());
    // Listening sockets come first. The kernel is slow to list the rest, and lists only what is read, so stop early.
    let rows = tables.flat_map(move |table| {
        let rows = BufReader::with_capacity(128, table).lines().skip(1).map_while(Result::ok);
        rows.take_while(move |row| protocol == "udp" || row.split_whitespace().nth(3) == Some(LISTENING))
    });
    rows.filter_map(|row| {
        let columns: Vec<_> = row.split_whitespace().collect();
        Some((listed_address(columns.get(1)?)?, columns.get(9)?.parse().ok()?))
    })
}

/// Parses an address from `/proc/net`, such as `0100007F:1F90`: hexadecimal words in native byte order, then a port.
fn listed_address(text: &str) -> Option<SocketAddr> {
    let (words, port) = text.split_once(':')?;
    let mut bytes = Vec::new();
    for start in (0..words.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(words.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    }
    let host: IpAddr = match bytes.len() {
        4 => field::<4>(&bytes, 0).ok()?.into(),
        _ => field::<16>(&bytes, 0).ok()?.into(),
    };
    Some(SocketAddr::new(host, u16::from_str_radix(port, 16).ok()?))
}

fn descendants() -> Vec<i32> {
    let mut children = HashMap::<i32, Vec<i32>>::new();
    for process in processes() {
        children.entry(process.parent).or_default().push(process.pid);
    }
    let mut found = Vec::new();
    let mut parents = vec![rustix::process::getpid().as_raw_pid()];
    while let Some(parent) = parents.pop() {
        let own = children.remove(&parent).unwrap_or_default();
        found.extend(&own);
        parents.extend(own);
    }
    found
}

fn sockets_of(pid: i32) -> impl Iterator<Item = u64> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    descriptors.filter_map(|descriptor| {
        let target = fs::read_link(descriptor.path()).ok()?;
        target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
    })
}

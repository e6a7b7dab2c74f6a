//! Tests what a sandboxed command can really connect to. The command is this same executable, and it connects only to
//! listeners that were started for the test.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::time::Duration;

use switchback_cancel::Cancel;
use switchback_error::{Context, SystemError};
use switchback_state::State;

use crate::error::Result;
use crate::{Command, Exit, Sandbox, warden};

/// The environment variable that starts the probe command. It holds the TCP port and the UDP port to connect to.
pub(crate) const MARK: &str = "SWITCHBACK_INTERNAL_PROBE";
const ANY_PORT: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 0);

impl Sandbox {
    /// The protocols over which a command can reach a listener outside its view. Fails if the command cannot reach a
    /// server that it started itself.
    pub fn open_protocols(&self, cancel: &Cancel) -> Result<Vec<&'static str>> {
        let listen = || -> io::Result<_> {
            let tcp = TcpListener::bind(ANY_PORT)?;
            let udp = UdpSocket::bind(ANY_PORT)?;
            tcp.set_nonblocking(true)?;
            udp.set_nonblocking(true)?;
            let ports = format!("{} {}", tcp.local_addr()?.port(), udp.local_addr()?.port());
            Ok((tcp, udp, ports))
        };
        let (tcp, udp, ports) = listen().context("cannot listen on the loopback")?;
        let mut view = self.view(&State::of(self.base.clone()), None)?;
        let program = warden::own_executable().context("cannot find switchback's own executable")?;
        let command = Command::new([program], view.root()).env(MARK, ports);
        let output = view.run(&command, Duration::from_secs(30), cancel)?;
        if output.exit != Exit::Code(0) {
            return Err(SystemError::new(format!(
                "a trial command could not reach its own server, and {}",
                output.exit
            ))
            .into());
        }
        let reached = [("TCP", tcp.accept().is_ok()), ("UDP", udp.recv(&mut [0]).is_ok())];
        Ok(reached.into_iter().filter(|(_, is_reached)| *is_reached).map(|(protocol, _)| protocol).collect())
    }
}

/// The probe command. It ignores whether its two attempts on `ports` succeed; the listeners record that.
pub(crate) fn main(ports: &str) -> io::Result<()> {
    let address = |port: &str| port.parse().map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    let (tcp, udp) = ports.split_once(' ').ok_or(io::ErrorKind::InvalidInput)?;
    let _ = TcpStream::connect_timeout(&address(tcp).map_err(io::Error::other)?, Duration::from_secs(5));
    let _ = UdpSocket::bind(ANY_PORT)?.send_to(b"?", address(udp).map_err(io::Error::other)?);
    let own = TcpListener::bind(ANY_PORT)?;
    TcpStream::connect(own.local_addr()?).map(drop)
}

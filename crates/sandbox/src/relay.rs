//! Forwards one of the host's ports: a connection to it inside a cell is relayed to the same port outside.

use std::io;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::Arc;

pub(crate) struct Relay(Arc<TcpListener>);

impl Relay {
    /// Starts relaying connections from `listener`, which was opened in the cell's network namespace.
    pub(crate) fn start(listener: OwnedFd) -> Self {
        let listener = Arc::new(TcpListener::from(listener));
        let accepting = listener.clone();
        std::thread::spawn(move || {
            for inside in accepting.incoming().map_while(Result::ok) {
                // If nothing listens outside, the connection closes at once, and the test reports that itself.
                std::thread::spawn(move || join(&inside));
            }
        });
        Self(listener)
    }
}

fn join(inside: &TcpStream) -> io::Result<()> {
    let outside = &TcpStream::connect(("localhost", inside.local_addr()?.port()))?;
    let pass = |mut from: &TcpStream, mut to: &TcpStream| {
        let _ = to.set_nodelay(true).and_then(|()| io::copy(&mut from, &mut to));
        to.shutdown(Shutdown::Write)
    };
    std::thread::scope(|scope| {
        scope.spawn(|| pass(inside, outside));
        pass(outside, inside)
    })
}

impl Drop for Relay {
    fn drop(&mut self) {
        // Shutting down the listener unblocks the thread that accepts connections.
        let _ = rustix::net::shutdown(&*self.0, rustix::net::Shutdown::Both);
    }
}

//! What a sandbox cannot promise on this system.

use crate::warden::landlock_version;
use crate::{Backend, Sandbox};

pub(crate) const ALLOW_NAMESPACES: &str = "allow unprivileged user namespaces on Linux 5.12 or later: on Ubuntu, `sudo \
sysctl kernel.apparmor_restrict_unprivileged_userns=0`; in Docker, `--privileged`";

/// A guarantee that does not hold.
#[derive(Debug, Clone)]
pub struct Lack {
    pub name: &'static str,
    /// What can happen without it.
    pub loss: &'static str,
    pub remedy: &'static str,
}

impl Sandbox {
    pub fn lacks(&self) -> Vec<Lack> {
        let (portable, landlock) = (self.settings.backend == Backend::Portable, landlock_version());
        let (namespaces, kernel) = (ALLOW_NAMESPACES, "use a newer kernel, with Landlock enabled");
        let all = [
            (portable, "network", "tests can reach the network, and every port of this machine", namespaces),
            (
                portable,
                "private-ports",
                "states share ports, so a test that finds one taken is run again alone",
                namespaces,
            ),
            (
                portable,
                "same-path",
                "tests run in a copy at another path, so `../sibling` is not there, and /tmp itself is read-only",
                namespaces,
            ),
            (
                portable,
                "throw-away-build",
                "what a test writes into the build folder or /dev/shm stays there, and it can change modes and times outside",
                namespaces,
            ),
            (portable, "scratch-space", "the size of each file is bounded, but not their sum", namespaces),
            (
                portable && landlock < 3,
                "read-only-host",
                "tests can write wherever you can, your work tree included",
                kernel,
            ),
            (portable && landlock < 1, "hidden-credentials", "tests can read your credential files", kernel),
            (portable && landlock < 6, "private-processes", "tests can signal your other processes", kernel),
            (
                landlock < 9,
                "unix-sockets",
                "tests can connect to Unix sockets of this machine that the sandbox does not cover",
                kernel,
            ),
        ];
        all.into_iter().filter(|it| it.0).map(|(_, name, loss, remedy)| Lack { name, loss, remedy }).collect()
    }
}

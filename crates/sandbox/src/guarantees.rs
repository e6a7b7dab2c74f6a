//! Lists the guarantees that a sandbox cannot give on this system.

use crate::warden::restrictions;
use crate::{Backend, Sandbox};

pub const ALLOW_NAMESPACES: &str = if cfg!(target_os = "macos") {
    "run switchback in a Linux virtual machine"
} else {
    "allow unprivileged user namespaces on Linux 5.12 or later: on Ubuntu, `switchback apparmor | sudo sh`, or the sysctl \
     kernel.apparmor_restrict_unprivileged_userns=0; in Docker, `--security-opt seccomp=unconfined --security-opt \
     apparmor=unconfined --security-opt systempaths=unconfined`"
};

/// What the system can restrict without namespaces.
pub(crate) struct Restrictions {
    pub(crate) reading: bool,
    pub(crate) writing: bool,
    pub(crate) signals: bool,
    pub(crate) sockets: bool,
    /// Whether file modes and times can be changed only where files can be written.
    pub(crate) attributes: bool,
    /// Whether other hosts and this machine's own servers can be made unreachable.
    pub(crate) ports: bool,
    /// Whether a process remains a descendant of the warden when its parent exits.
    pub(crate) orphans: bool,
}

/// A guarantee that does not hold.
#[derive(Debug, Clone)]
pub struct MissingGuarantee {
    pub name: &'static str,
    /// What can happen because the guarantee is missing.
    pub loss: &'static str,
    pub remedy: &'static str,
}

impl Sandbox {
    /// Why code cannot safely be called with arguments that nobody has chosen, on two states side by side.
    pub fn danger_of_made_up_calls(&self) -> Option<&'static str> {
        if self.settings.open || !self.settings.host_ports.is_empty() {
            return Some("tests can reach this machine's servers");
        } else if self.settings.backend == Backend::Portable && !self.settings.services.is_empty() {
            return Some("the portable back end cannot run the services of both sides at once");
        }
        let matters = |lack: &MissingGuarantee| ["network", "read-only-host", "private-processes"].contains(&lack.name);
        self.lacks().into_iter().find(matters).map(|lack| lack.loss)
    }

    pub fn lacks(&self) -> Vec<MissingGuarantee> {
        let portable = self.settings.backend == Backend::Portable;
        let restrictions = restrictions();
        let namespaces = ALLOW_NAMESPACES;
        let kernel = "use a newer kernel, with Landlock enabled";
        let network = if cfg!(target_os = "macos") {
            "tests can reach every port of this machine"
        } else {
            "tests can reach the network, and every port of this machine"
        };
        let all = [
            (portable && !restrictions.ports, "network", network, namespaces),
            (
                portable && !restrictions.attributes,
                "modes-and-times",
                "tests can change modes and times outside their view",
                namespaces,
            ),
            (
                !restrictions.orphans,
                "process-tree",
                "a daemon that starts a session of its own outlives its test",
                namespaces,
            ),
            (
                portable,
                "private-ports",
                "states share ports, so a test that finds one taken is run again alone",
                namespaces,
            ),
            (portable, "same-path", "tests run in a copy at another path, and /tmp itself is read-only", namespaces),
            (
                portable,
                "throw-away-build",
                "what a test writes into the build folder or /dev/shm stays there",
                namespaces,
            ),
            (portable, "scratch-space", "the size of each file is bounded, but not their sum", namespaces),
            (
                portable && !restrictions.writing,
                "read-only-host",
                "tests can write wherever you can, your work tree included",
                kernel,
            ),
            (portable && !restrictions.reading, "hidden-credentials", "tests can read your credential files", kernel),
            (portable && !restrictions.signals, "private-processes", "tests can signal your other processes", kernel),
            (
                !restrictions.sockets,
                "unix-sockets",
                "tests can connect to Unix sockets of this machine that the sandbox does not cover",
                kernel,
            ),
        ];
        all.into_iter()
            .filter(|(is_missing, ..)| *is_missing)
            .map(|(_, name, loss, remedy)| MissingGuarantee { name, loss, remedy })
            .collect()
    }
}

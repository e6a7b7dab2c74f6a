//! Tells a failure that the sandbox caused from a bug.

use std::collections::BTreeSet;
use std::fs;

use switchback_events::Error;

use crate::{Backend, Sandbox};

/// How the system says that a folder of a lower layer cannot be renamed.
const CROSS_DEVICE: &str = "Invalid cross-device link";

impl Sandbox {
    /// Whether a failure is one that the portable back end would not have.
    pub fn needs_portable(&self, failure: &str) -> bool {
        self.settings.backend == Backend::Overlay && failure.contains(CROSS_DEVICE)
    }

    /// What in the sandbox caused a failure with this message, if that can be told. `code` is the source around it.
    pub fn blame(&self, failure: &str, code: &str) -> Option<Error> {
        // Words that are in the code may come from a test that only pretends.
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| failure.contains(phrase) && !code.contains(phrase));
        let in_view = failure.contains(&*self.base.workshop.to_string_lossy()) || failure.contains("/switchback-");
        let reads_environment = ["environ", "getenv", "NotPresent"].iter().any(|word| failure.contains(word));
        let because = |cause: &str, hint: &str| Some(Error::new(cause).hint(hint));
        let words = |text: &str| {
            text.split(|c: char| !c.is_alphanumeric() && c != '_').map(str::to_owned).collect::<BTreeSet<_>>()
        };
        let (said, overlay) = (words(failure), self.settings.backend == Backend::Overlay);
        let is_offline = overlay || crate::warden::fences().ports;
        let offline = ["Network is unreachable", "Temporary failure in name resolution"];
        if let Some(name) = self.hidden_variables.iter().find(|name| reads_environment && said.contains(*name)) {
            return because(
                &format!("the sandbox hides the variable {name}"),
                &format!("set `pass_env = [\"{name}\"]` under `[sandbox]` in switchback.toml"),
            );
        } else if self.needs_portable(failure) {
            return because("an overlay cannot rename a folder of the project", "use `--backend portable`");
        } else if is_offline && says(&offline) {
            return because(
                "the sandbox has no network",
                "leave out the tests that need one, with --test or in the test command",
            );
        } else if overlay && says(&["Read-only file system"])
            || !overlay && !in_view && says(&["Permission denied: '/"])
        {
            return because(
                "the sandbox lets nothing be written outside the project and the temporary folder",
                "have the test write to a temporary folder",
            );
        }
        let settings: String = self.env.iter().map(|(_, value)| format!(" {}", value.display())).collect();
        let named = words(&[failure, code, &settings].join(" "));
        let mut closed = listening()
            .into_iter()
            .filter(|port| !self.settings.host_ports.contains(port) && named.contains(&port.to_string()));
        let port = closed.next().filter(|_| is_offline && says(&["onnection refused", "Connect call failed"]))?;
        because(
            &format!("the sandbox does not reach port {port} of this machine"),
            &format!("set `host_ports = [{port}]` under `[sandbox]` in switchback.toml"),
        )
    }
}

/// The TCP ports that something on this machine listens on. See proc_net(5).
fn listening() -> BTreeSet<u16> {
    let tables =
        ["/proc/net/tcp", "/proc/net/tcp6"].map(|table| fs::read_to_string(table).unwrap_or_default()).concat();
    let port = |row: &str| match row.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, "0A", ..] => u16::from_str_radix(local.rsplit(':').next()?, 16).ok(),
        _ => None,
    };
    tables.lines().filter_map(port).collect()
}

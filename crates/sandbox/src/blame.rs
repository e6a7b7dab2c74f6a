//! Recognizes test failures that are caused by the sandbox rather than by a bug.

use std::collections::BTreeSet;
use std::fs;

use switchback_error::Problem;

use crate::{Backend, Sandbox};

/// The error message for renaming a directory that is in a lower layer of an overlay.
const CROSS_DEVICE: &str = "Invalid cross-device link";

/// The messages, in lower case, with which the C library, Node, Go and Java report that the network is unreachable.
const OFFLINE: &[&str] =
    &["network is unreachable", "enetunreach", "temporary failure in name resolution", "eai_again", "dial udp"];
/// The messages, in lower case, for a connection to a port on which nothing listens.
const REFUSED: &[&str] = &["connection refused", "econnrefused", "connect call failed", "connectionrefused"];

impl Sandbox {
    /// Whether a failure is caused by the overlay, so that the portable back end would avoid it.
    pub fn needs_portable(&self, failure: &str) -> bool {
        self.settings.backend == Backend::Overlay && failure.contains(CROSS_DEVICE)
    }

    /// The sandbox restriction that caused a failure with this message, if one is recognized. `code` is the source
    /// around the failure.
    pub fn blame(&self, failure: &str, code: &str) -> Option<Problem> {
        // A phrase that is also in the code may come from a test that only simulates the error.
        let lower_failure = failure.to_lowercase();
        let lower_code = code.to_lowercase();
        let says = |phrases: &[&str]| {
            phrases.iter().any(|phrase| lower_failure.contains(phrase) && !lower_code.contains(phrase))
        };
        let in_view = failure.contains(&*self.base.cache_dir.to_string_lossy()) || failure.contains("/switchback-");
        let reads_environment = ["environ", "getenv", "NotPresent"].iter().any(|word| failure.contains(word));
        let because = |cause: &str, hint: &str| Some(Problem::new(cause).hint(hint));
        let words = |text: &str| {
            text.split(|c: char| !c.is_alphanumeric() && c != '_').map(str::to_owned).collect::<BTreeSet<_>>()
        };
        let said = words(failure);
        let overlay = self.settings.backend == Backend::Overlay;
        let is_offline = overlay || crate::warden::restrictions().ports;
        let is_needed = |name: &&String| {
            let is_set_by_code =
                ["setenv", "patch.dict", "set_var", "Setenv", "stubEnv"].iter().any(|call| code.contains(call));
            reads_environment && said.contains(*name) || !is_set_by_code && reads_variable(code, name)
        };
        if let Some(name) = self.hidden_variables.iter().find(is_needed) {
            return because(
                &format!("the sandbox hides the variable {name}"),
                &format!("set `pass_env = [\"{name}\"]` under `[sandbox]` in switchback.toml"),
            );
        } else if self.needs_portable(failure) {
            return because("an overlay cannot rename a folder of the project", "use `--backend portable`");
        } else if is_offline && says(OFFLINE) {
            return because(
                "the sandbox has no network",
                "leave out the tests that need one, with --test or in the test command",
            );
        } else if overlay && says(&["read-only file system"])
            || !overlay
                && !in_view
                && says(&["permission denied: '/", "permission denied, open '/", "permission denied, mkdir '/"])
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
        let port = closed.next().filter(|_| is_offline && says(REFUSED))?;
        because(
            &format!("the sandbox does not reach port {port} of this machine"),
            &format!("set `host_ports = [{port}]` under `[sandbox]` in switchback.toml"),
        )
    }
}

/// Whether a line of `code` seems to read the environment variable `name`: it has `env` and then that name.
fn reads_variable(code: &str, name: &str) -> bool {
    let is_in_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let mut uses = code.lines().filter_map(|line| line.split_once(name));
    uses.any(|(before, after)| {
        before.to_lowercase().contains("env") && !before.ends_with(is_in_word) && !after.starts_with(is_in_word)
    })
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

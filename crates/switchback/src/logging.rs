//! `-v` and `SWITCHBACK_LOG`: a log on standard error of what switchback runs.

use std::io;

use switchback_secrets as secrets;
use switchback_workflows::{Error, Result};
use tracing::Level;
use tracing_subscriber::filter::{FilterExt, Targets, filter_fn};
use tracing_subscriber::prelude::*;

use crate::terminal::{escape_control, print_stderr};

/// Starts logging. `verbosity` is the number of `-v` flags, which take precedence over `SWITCHBACK_LOG`.
pub(crate) fn start(verbosity: u8) -> Result<()> {
    let targets = match (verbosity, std::env::var("SWITCHBACK_LOG").unwrap_or_default().trim()) {
        (0, "") => return Ok(()),
        (0, filter) => filter.parse::<Targets>().map_err(|cause| {
            Error::new("SWITCHBACK_LOG has a bad value")
                .cause(cause)
                .hint("set it to `info`, `debug`, or a list such as `switchback_sandbox=debug`")
        })?,
        (1, _) => Targets::new().with_default(Level::INFO),
        _ => Targets::new().with_default(Level::DEBUG),
    };
    // Show only switchback's own log, since the HTTP client's could reveal a key.
    let ours = filter_fn(|metadata| metadata.target().starts_with("switchback"));
    let lines = tracing_subscriber::fmt::layer()
        .with_timer(tracing_subscriber::fmt::time::uptime())
        .with_writer(|| MaskedStderr);
    tracing_subscriber::registry().with(lines.with_filter(targets.and(ours))).init();
    Ok(())
}

/// Writes log lines to standard error, with secrets masked and control characters escaped, since a logged command can
/// hold either. Each line arrives in one write.
struct MaskedStderr;

impl io::Write for MaskedStderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        print_stderr(&escape_control(&secrets::mask(&String::from_utf8_lossy(line))));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

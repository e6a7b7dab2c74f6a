//! The user's own command succeeds, started cold and with nothing of switchback's in it.

use std::time::Duration;

use switchback_events::{Finding, Result, text};
use switchback_sandbox::Exit;

use super::{Check, Gate};
use crate::case::{Case, Ruling, Runs};

pub(super) const GATE: Gate = Gate {
    name: "command",
    owns: "a fix with which every test passes, and the test command still fails",
    remedy: "run the test command, and mend what it complains of",
    stage: 2,
    check: Check::Running(check),
};

/// One flaky test must not sink a fix.
const TRIES: usize = 3;

fn check(case: &Case<'_>, runs: &Runs<'_>) -> Result<Ruling> {
    let (suite, report) = (runs.trial.suite, runs.report);
    // It would double the time of `verify`, whose runs are cold already.
    if !case.change.by_search {
        return Ok(Ruling::cannot_tell(
            "the command ran with a reporter added, so a demand such as a coverage threshold was not tried",
        ));
    } else if report.failures().next().is_some() || !runs.baseline.flaky.is_empty() {
        return Ok(Ruling::default());
    }
    let (command, mut complaint) = (suite.runner().spec().argv.join(" "), String::new());
    for _ in 0..TRIES {
        let output = suite.run_plain(case.change.after, report.elapsed * 10 + Duration::from_secs(60), case.cancel)?;
        if output.exit == Exit::Code(0) {
            return Ok(Ruling::holds(format!("`{command}` exits with 0")));
        }
        let lines: Vec<_> = output.text.lines().filter(|line| !line.trim().is_empty()).collect();
        complaint = format!("{}: {}", output.exit, text::cut(&lines[lines.len().saturating_sub(2)..].join(" / "), 300));
    }
    Ok(vec![Finding::new("", 1, format!("every test passes, but `{command}` {complaint}"), "").rejecting()].into())
}

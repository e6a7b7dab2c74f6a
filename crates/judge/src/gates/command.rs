//! The user's own command succeeds, started cold and with nothing of switchback's in it.

use std::time::Duration;

use switchback_events::{Result, text};
use switchback_sandbox::Exit;

use super::Ruling;
use crate::judge::Case;

pub(super) fn check(case: &Case<'_>) -> Result<Ruling> {
    let (suite, report) = (case.judge.suite, case.report()?);
    if !case.judge.baseline.covers_every_failure(report) {
        return Ok(Ruling::DoesNotApply);
    }
    let output = suite.run_plain(case.state, report.elapsed * 10 + Duration::from_secs(60), case.cancel)?;
    let command = suite.runner().spec().argv.join(" ");
    let last_lines = || output.text.lines().rev().filter(|line| !line.trim().is_empty()).take(2).collect::<Vec<_>>();
    Ok(match output.exit {
        Exit::Code(0) => Ruling::Holds(format!("`{command}` exits with 0")),
        exit => {
            let said = last_lines().into_iter().rev().collect::<Vec<_>>().join(" / ");
            Ruling::Fails(format!("every test passes, but `{command}` {exit}: {}", text::cut(&said, 300)))
        }
    })
}

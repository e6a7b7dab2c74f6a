//! `switchback runs`.

use serde_json::json;
use switchback_workflows::{Result, Run, Workspace};

use crate::CommandOutput;
use crate::report::{self, BOLD};
use crate::terminal::{escape_control, paint};

pub(crate) fn run(workspace: &Workspace) -> Result<CommandOutput> {
    let runs = workspace.runs()?;
    let entry = |run: &Run| json!({ "run": run.run, "status": run.status, "started": report::started(run).to_string(), "branch": run.branch, "files": run.files });
    Ok(CommandOutput::of(json!({ "runs": Vec::from_iter(runs.iter().map(entry)) }), table(&runs)))
}

fn table(runs: &[Run]) -> String {
    let line = |run: &Run| {
        let when = report::started(run).to_zoned(jiff::tz::TimeZone::system()).strftime("%Y-%m-%d %H:%M");
        let line = format!(
            "{}  {when}  {:14}  {}",
            paint(BOLD, &run.run),
            report::word(run.status),
            escape_control(&run.files.join(" "))
        );
        format!("{}\n", line.trim_end())
    };
    if runs.is_empty() {
        "No runs yet. Start one with `switchback fix`.\n".into()
    } else {
        runs.iter().map(line).collect()
    }
}

//! `switchback audit`.

use serde_json::Value;
use switchback_workflows::{Result, Workspace, audit};

use crate::args::RunArg;
use crate::report::{BOLD, GREEN, MOST, RED, count, section};
use crate::terminal::{escape_control, paint};
use crate::{CommandOutput, NEGATIVE};

#[derive(clap::Args)]
pub(crate) struct AuditArgs {
    #[command(flatten)]
    which: RunArg,
    /// Fail unless the log has this hash, as kept from an earlier audit or in a commit's last line
    #[arg(long, value_name = "HASH", value_parser = hash)]
    expect: Option<String>,
}

impl AuditArgs {
    pub(crate) fn run(&self, workspace: &Workspace) -> Result<CommandOutput> {
        let audit = audit(workspace, self.which.run.as_deref(), self.expect.as_deref())?;
        let status = if audit.verified { 0 } else { NEGATIVE };
        Ok(CommandOutput { text: describe(&audit.record).into(), status, json: audit.record })
    }
}

fn hash(text: &str) -> Result<String, &'static str> {
    let is_hash = text.trim().len() >= 16 && text.trim().chars().all(|letter| letter.is_ascii_hexdigit());
    is_hash.then(|| text.into()).ok_or("expected at least 16 hexadecimal digits")
}

fn describe(record: &Value) -> String {
    let text =
        |value: &Value| value.as_str().filter(|string| !string.is_empty()).unwrap_or("(not recorded)").to_owned();
    let each =
        |list: &Value, line: &dyn Fn(&Value) -> String| Vec::from_iter(list.as_array().into_iter().flatten().map(line));
    let decision = |decision: &Value| {
        let verb = if decision["approved"] == true { "approved" } else { "rejected" };
        let reason = decision["reason"].as_str().unwrap_or_default();
        format!(
            "{} {verb} the {} {:.12}. {reason}",
            text(&decision["by"]),
            text(&decision["about"]),
            text(&decision["state"])
        )
        .trim_end()
        .into()
    };
    let change = |entry: &Value| {
        let judge = &entry["checked_by"];
        let decisions = each(&entry["decisions"], &decision);
        let sections = [
            section(
                "Proposed by",
                each(&entry["proposed_by"], &|proposer| {
                    format!("{}: {} {}", text(&proposer["worker"]), text(&proposer["task"]), text(&proposer["node"]))
                }),
                MOST,
            ),
            section(&format!("Checked by {}", text(&judge["judge"])), each(&judge["checked"], &text), MOST),
            section("Findings", each(&entry["findings"], &|finding| text(&finding["message"])), MOST),
            section("Approved by", if decisions.is_empty() { vec!["no person".into()] } else { decisions }, MOST),
        ];
        let title = format!("Change: {} ({})", text(&entry["title"]), each(&entry["files"], &text).join(", "));
        format!("{}\n{}", paint(BOLD, &title), sections.concat())
    };
    let chain = &record["chain"];
    let number = |value: &Value| value.as_u64().unwrap_or(0) as usize;
    let verdict = match (&chain["broken_at"], record["verified"] == true) {
        (_, true) => format!(
            "{} {}, up to {}\n",
            paint(GREEN.bold(), "The log is intact:"),
            count(number(&chain["events"]), "event"),
            text(&chain["head"])
        ),
        (Value::Null, _) => format!(
            "{} no event of it has the hash {}\n",
            paint(RED.bold(), "This is not the expected log:"),
            text(&chain["expected"])
        ),
        (at, _) => format!(
            "{} at event {at}. All above is from the events before it\n",
            paint(RED.bold(), "The log is broken")
        ),
    };
    let [run, status, started, by] = ["run", "status", "started", "started_by"].map(|key| text(&record[key]));
    let head = escape_control(&format!("Run {run}, {status}; started {started} by {by}\n"));
    let rest = [
        section("Decisions", each(&record["decisions"], &decision), MOST),
        section("Applied by", each(&record["applied"], &|applied| text(&applied["by"])), MOST),
        verdict,
    ];
    Vec::from_iter(
        [head].into_iter().chain(each(&record["changes"], &change)).chain(rest).filter(|part| !part.is_empty()),
    )
    .join("\n")
}

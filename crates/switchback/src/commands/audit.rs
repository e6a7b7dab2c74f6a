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
    let is_hash = text.trim().len() >= 16 && text.trim().chars().all(|it| it.is_ascii_hexdigit());
    is_hash.then(|| text.into()).ok_or("expected at least 16 hexadecimal digits")
}

fn describe(record: &Value) -> String {
    let text = |it: &Value| it.as_str().filter(|it| !it.is_empty()).unwrap_or("(not recorded)").to_owned();
    let each =
        |list: &Value, line: &dyn Fn(&Value) -> String| Vec::from_iter(list.as_array().into_iter().flatten().map(line));
    let decision = |it: &Value| {
        let verb = if it["approved"] == true { "approved" } else { "rejected" };
        let reason = it["reason"].as_str().unwrap_or_default();
        format!("{} {verb} the {} {:.12}. {reason}", text(&it["by"]), text(&it["about"]), text(&it["state"]))
            .trim_end()
            .into()
    };
    let change = |it: &Value| {
        let judge = &it["checked_by"];
        let decisions = each(&it["decisions"], &decision);
        let sections = [
            section(
                "Proposed by",
                each(&it["proposed_by"], &|it| {
                    format!("{}: {} {}", text(&it["worker"]), text(&it["task"]), text(&it["node"]))
                }),
                MOST,
            ),
            section(&format!("Checked by {}", text(&judge["judge"])), each(&judge["checked"], &text), MOST),
            section("Findings", each(&it["findings"], &|it| text(&it["message"])), MOST),
            section("Approved by", if decisions.is_empty() { vec!["no person".into()] } else { decisions }, MOST),
        ];
        let title = format!("Change: {} ({})", text(&it["title"]), each(&it["files"], &text).join(", "));
        format!("{}\n{}", paint(BOLD, &title), sections.concat())
    };
    let chain = &record["chain"];
    let number = |it: &Value| it.as_u64().unwrap_or(0) as usize;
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
    let [run, status, started, by] = ["run", "status", "started", "started_by"].map(|it| text(&record[it]));
    let head = escape_control(&format!("Run {run}, {status}; started {started} by {by}\n"));
    let rest = [
        section("Decisions", each(&record["decisions"], &decision), MOST),
        section("Applied by", each(&record["applied"], &|it| text(&it["by"])), MOST),
        verdict,
    ];
    Vec::from_iter([head].into_iter().chain(each(&record["changes"], &change)).chain(rest).filter(|it| !it.is_empty()))
        .join("\n")
}

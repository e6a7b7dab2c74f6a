//! The commands that read earlier runs.

use std::path::Path;

use serde_json::{Value, json};
use switchback_workflows::{Applied, Result, Run, Workspace};

use crate::args::{Args, RunArg};
use crate::report::{self, BOLD, GREEN, MOST, RED, count, section};
use crate::terminal::{self, escape_control, paint};
use crate::{CommandOutput, NEGATIVE};

pub(crate) fn runs(workspace: &Workspace) -> Result<CommandOutput> {
    let runs = workspace.runs()?;
    let entry = |run: &Run| json!({ "run": run.run, "status": run.status, "started": report::started(run).to_string(), "branch": run.branch, "files": run.files });
    Ok(CommandOutput::of(json!({ "runs": Vec::from_iter(runs.iter().map(entry)) }), report::runs(&runs)))
}

impl RunArg {
    pub(crate) fn read(&self, workspace: &Workspace) -> Result<Run> {
        workspace.run(self.run.as_deref())
    }

    pub(crate) fn show(&self, workspace: &Workspace, args: &Args) -> Result<CommandOutput> {
        self.read(workspace).map(|run| CommandOutput::of(json!(run), report::run(&run, &args.invocation(), false)))
    }

    pub(crate) fn diff(&self, workspace: &Workspace, args: &Args) -> Result<CommandOutput> {
        let run = self.read(workspace)?;
        if run.patch.is_empty() {
            terminal::complain(&format!("run {0} has no patch; `{1} show {0}` says why\n", run.run, args.invocation()));
        }
        let text = if terminal::is_interactive() { report::diff(&run.patch_bytes()).into() } else { run.patch_bytes() };
        Ok(CommandOutput::of(json!(run), text))
    }

    pub(crate) fn apply(&self, workspace: &Workspace) -> Result<CommandOutput> {
        let run = self.read(workspace)?;
        let outcome = workspace.apply_and_list(&run);
        let text = outcome.as_ref().map(|it| match &it.written[..] {
            [] => format!("Nothing to write: the patch is already in {}\n", escape_control(&run.files.join(", "))),
            files => format!("Wrote {}\n", escape_control(&files.join(", "))),
        });
        Ok(with_apply(CommandOutput::of(json!(run), text.unwrap_or_default()), outcome))
    }

    pub(crate) fn report(&self, workspace: &Workspace, args: &Args, out: Option<&Path>) -> Result<CommandOutput> {
        let run = self.read(workspace)?;
        let path = switchback_workflows::report(
            workspace,
            &run,
            out.map(|it| args.dir.join(it).components().collect::<std::path::PathBuf>()).as_deref(),
        )?;
        let path = path.to_string_lossy();
        Ok(CommandOutput::of(
            json!({ "run": run.run, "path": path }),
            if path.starts_with("/dev/") { String::new() } else { escape_control(&path) + "\n" },
        ))
    }

    pub(crate) fn audit(&self, workspace: &Workspace, expected: Option<&str>) -> Result<CommandOutput> {
        let audit = switchback_workflows::audit(workspace, self.run.as_deref(), expected)?;
        Ok(CommandOutput {
            text: trail(&audit.record).into(),
            status: if audit.verified { 0 } else { NEGATIVE },
            json: audit.record,
        })
    }
}

/// A patch that cannot be applied is a negative result: the run itself stands.
pub(crate) fn with_apply(mut answer: CommandOutput, outcome: Result<Applied>) -> CommandOutput {
    answer.json["applied"] = outcome.is_ok().into();
    match outcome {
        Ok(Applied { merged, .. }) => {
            let said = format!(
                "Merged with your later changes to {}. The judge has accepted the result.\n",
                escape_control(&merged.join(", "))
            );
            answer.text.extend(said.bytes().filter(|_| !merged.is_empty()));
            answer.json["merged"] = merged.into();
        }
        Err(error) => {
            terminal::complain(&report::error(&error));
            answer.json["error"] = json!(error);
            answer.status = NEGATIVE;
        }
    }
    answer
}

fn trail(record: &Value) -> String {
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
    let mut verdict = match (&chain["broken_at"], record["verified"] == true) {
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
    let sealed = number(&chain["sealed_later"]);
    if sealed > 0 {
        verdict
            .push_str(&format!("Its first {} got hashes only when the store was upgraded.\n", count(sealed, "event")));
    }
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

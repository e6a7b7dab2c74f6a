//! One prompt: a run, shown as it goes, with a permission request at each of its gates.

use parking_lot::Mutex;
use serde_json::{Value, json};
use switchback_cancel::Cancel;
use switchback_hints::{Error, Result};
use switchback_text as text;
use switchback_workflows::{
    BuildOptions, FixOptions, Phase, ResumeOptions, Ruling, Run, Stage, Status, Subject, Waiting, build, decide, fix,
    resume,
};

use super::Session;
use crate::rpc::{Peer, explained};

pub(super) const COMMANDS: &[(&str, &str)] = &[
    ("fix", "Mend the failing tests, or the bug that you describe"),
    ("build", "Build a spec in verified checkpoints"),
    ("resume", "Go on with the latest run"),
    ("reject", "Reject what the run is waiting for, and say why"),
];
const LONGEST_FILE: u64 = 256 << 10;

pub(super) struct Turn<'a> {
    session: &'a Session,
    peer: &'a Peer,
    options: [&'a FixOptions; 2],
    cancel: &'a Cancel,
    shown: Mutex<Shown>,
}

/// What the editor has of the run.
#[derive(Default)]
struct Shown {
    /// The id and title of the step that is under way.
    step: Option<(String, String)>,
    is_searching: bool,
    plan: Value,
    patch: String,
}

impl<'a> Turn<'a> {
    pub(super) fn new(session: &'a Session, peer: &'a Peer, options: [&'a FixOptions; 2], cancel: &'a Cancel) -> Self {
        Self { session, peer, options, cancel, shown: Mutex::default() }
    }

    /// An error is something to tell the person, and no fault of the protocol.
    pub(super) fn take(&self, prompt: &[Value]) {
        self.session.offer_commands(self.peer);
        prompt
            .iter()
            .for_each(|it| _ = self.session.record(json!({ "sessionUpdate": "user_message_chunk", "content": it })));
        let outcome =
            prompt.iter().map(words).collect::<Result<Vec<_>>>().and_then(|it| self.work(it.join("\n\n").trim()));
        self.end_step(if outcome.is_ok() { "completed" } else { "failed" });
        let text = outcome.unwrap_or_else(|error| format!("That did not work: {}.", code(&explained(&error))));
        self.update(json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": text } }));
    }

    fn work(&self, prompt: &str) -> Result<String> {
        let workspace = &self.session.workspace;
        let cancel = self.cancel;
        let show = &|run: &Run| self.show(run);
        let (command, rest) =
            prompt.strip_prefix('/').map_or(("", prompt), |it| it.split_once(char::is_whitespace).unwrap_or((it, "")));
        let latest = self.session.run.lock().clone().map(|it| workspace.run(Some(&it))).transpose()?;
        let go_on = |run: &Run| resume(workspace, run, &ResumeOptions::default(), cancel, show);
        let rule = |run: &Run, approves: bool, reason: &str| {
            let mut ruling = Ruling::default();
            ruling.approves = approves;
            ruling.reason = reason.into();
            decide(workspace, run, &ruling).and_then(|it| if it.plan.is_some() { go_on(&it) } else { Ok(it) })
        };
        let is_asking =
            latest.as_ref().and_then(|it| it.waiting.as_ref()).is_some_and(|it| it.about == Subject::Question);
        let mut run = match (command, &latest) {
            ("", Some(run)) if is_asking => rule(run, true, rest)?,
            ("reject", Some(run)) => rule(run, false, rest)?,
            ("resume", Some(run)) => go_on(run)?,
            ("reject" | "resume", None) => {
                return Err(Error::new("this session has no run yet").hint("start one with /fix or /build"));
            }
            ("build", _) => {
                let mut spec = BuildOptions::default();
                let named = Some(workspace.root().join(rest.trim())).filter(|it| !rest.contains('\n') && it.is_file());
                spec.spec = named.map_or(Ok(rest.into()), |it| read(&it))?;
                build(workspace, &spec, self.options[1], cancel, show)?
            }
            _ => {
                let mut options = self.options[0].clone();
                options.text = if command == "fix" { rest } else { prompt }.trim().into();
                fix(workspace, &options, cancel, show)?
            }
        };
        while let Some(waiting) = run.waiting.clone() {
            self.end_step("completed");
            if waiting.about == Subject::Question {
                return Ok(format!(
                    "The spec leaves a decision open. Your next message is the answer.\n\n{}",
                    code(&waiting.text)
                ));
            }
            let title = format!("Approve the {}", json!(waiting.about).as_str().unwrap_or_default());
            run = match self.permission(&title, self.evidence(&run, &waiting)) {
                Some(true) => rule(&run, true, "")?,
                Some(false) => return Ok("The run is waiting. Say `/reject WHY` to have something else tried, or `/resume` to be asked again.".into()),
                None => return Ok("The run is waiting. `/resume` goes on with it.".into()),
            };
        }
        self.end_step("completed");
        let is_wanted = run.can_apply() && run.status != Status::Review && !cancel.is_cancelled();
        let is_applied =
            is_wanted && self.permission("Write the patch into your files", self.diffs(&run)) == Some(true);
        if is_applied {
            workspace.apply(&run)?;
        }
        Ok(summary(&run, is_applied))
    }

    fn show(&self, run: &Run) {
        *self.session.run.lock() = Some(run.run.clone());
        let is_new = !run.phase.is_empty() && self.shown.lock().step.as_ref().is_none_or(|it| it.1 != run.phase);
        // A search turns from one node to the next many times a second.
        let is_searching = matches!(run.current_phase(), Phase::TryingEdits(_));
        let was_searching = std::mem::replace(&mut self.shown.lock().is_searching, is_searching);
        if is_new && !(is_searching && was_searching) {
            self.end_step("completed");
            let id = self.begin(&run.phase, "think", "in_progress", Value::Array(Vec::new()));
            self.shown.lock().step = Some((id, run.phase.clone()));
        }
        let plan = plan(run);
        let mut shown = self.shown.lock();
        if plan != shown.plan {
            self.update(json!({ "sessionUpdate": "plan", "entries": plan }));
            shown.plan = plan;
        }
        if run.patch != shown.patch {
            self.begin(
                &format!("A patch for {}", text::list_truncated(&run.files)),
                "edit",
                "completed",
                self.diffs(run),
            );
            shown.patch.clone_from(&run.patch);
        }
    }

    fn begin(&self, title: &str, kind: &str, status: &str, content: Value) -> String {
        let id = format!("{:016x}", fastrand::u64(..));
        self.update(json!({ "sessionUpdate": "tool_call", "toolCallId": id, "title": title, "kind": kind, "status": status, "content": content }));
        id
    }

    fn end(&self, id: &str, status: &str) {
        self.update(json!({ "sessionUpdate": "tool_call_update", "toolCallId": id, "status": status }));
    }

    fn end_step(&self, status: &str) {
        for it in self.shown.lock().step.take().iter() {
            self.end(&it.0, status);
        }
    }

    /// `None` if the person has not said.
    fn permission(&self, title: &str, content: Value) -> Option<bool> {
        let id = self.begin(title, "edit", "pending", content.clone());
        let options = json!([
            { "optionId": "approve", "name": "Yes", "kind": "allow_once" },
            { "optionId": "reject", "name": "No", "kind": "reject_once" },
        ]);
        let call = json!({ "toolCallId": id, "title": title, "kind": "edit", "content": content });
        let asked = json!({ "sessionId": self.session.id, "toolCall": call, "options": options });
        let answer = self.peer.ask("session/request_permission", asked, self.cancel).unwrap_or_default();
        let said = (answer["outcome"]["outcome"] == "selected" && !self.cancel.is_cancelled())
            .then(|| answer["outcome"]["optionId"] == "approve");
        self.end(&id, if said == Some(true) { "completed" } else { "failed" });
        said
    }

    fn evidence(&self, run: &Run, waiting: &Waiting) -> Value {
        let findings = if waiting.about == Subject::Patch { &run.findings } else { &waiting.findings };
        let findings: String = findings.iter().map(|it| format!("{}:{}: {}\n", it.path, it.line, it.message)).collect();
        let parts =
            [&waiting.text, if waiting.about == Subject::Patch { &run.patch } else { &waiting.patch }, &findings];
        let block = |it: &String| json!({ "type": "content", "content": { "type": "text", "text": code(it) } });
        parts.into_iter().filter(|it| !it.is_empty()).map(block).collect()
    }

    fn diffs(&self, run: &Run) -> Value {
        let diff = |(path, old, new): (&str, Option<&[u8]>, &[u8])| {
            let path = self.session.workspace.root().join(path).to_string_lossy().into_owned();
            json!({ "type": "diff", "path": path, "oldText": old.map(String::from_utf8_lossy), "newText": String::from_utf8_lossy(new) })
        };
        run.contents().map(diff).collect()
    }

    fn update(&self, update: Value) {
        self.session.update(self.peer, update);
    }
}

/// The text of one block of a prompt.
fn words(block: &Value) -> Result<String> {
    let linked = block["uri"].as_str().and_then(|it| url::Url::parse(it).ok()?.to_file_path().ok());
    match (block["text"].as_str().or(block["resource"]["text"].as_str()), linked) {
        (Some(text), _) => Ok(text.into()),
        (_, Some(path)) => read(&path),
        _ => {
            Err(Error::new(format!("a prompt's {} cannot be read", block["type"]))
                .hint("send text, or a link to a file"))
        }
    }
}

fn read(path: &std::path::Path) -> Result<String> {
    let is_short = path.metadata().is_ok_and(|it| it.is_file() && it.len() <= LONGEST_FILE);
    let bytes = is_short.then(|| std::fs::read(path).ok()).flatten();
    bytes
        .map(|it| text::decode(&it))
        .ok_or_else(|| Error::new(format!("cannot read {}", path.display())).hint("name a file of at most 256 KiB"))
}

/// An editor renders Markdown, and nothing from the project or a worker may become that.
fn code(text: &str) -> String {
    let fence = "`".repeat(text.split(|it| it != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("\n{fence}\n{}\n{fence}\n", text.trim_end())
}

/// A build's checkpoints, or the tests of a fix.
fn plan(run: &Run) -> Value {
    let entry = |content: &str, status: &str| json!({ "content": content, "priority": "medium", "status": status });
    let next = run.checkpoints.iter().position(|it| it.status != Stage::Done);
    let checkpoints = run.checkpoints.iter().enumerate().map(|(at, it)| match it.status {
        Stage::Done => entry(&it.title, "completed"),
        _ => entry(&it.title, if Some(at) == next { "in_progress" } else { "pending" }),
    });
    let tests = run
        .mended
        .iter()
        .map(|it| entry(it, "completed"))
        .chain(run.remaining.iter().map(|it| entry(&it.test, "in_progress")));
    if run.plan.is_some() { checkpoints.collect() } else { tests.take(50).collect() }
}

fn summary(run: &Run, is_applied: bool) -> String {
    let blocked = run.checkpoints.iter().filter_map(|it| Some(format!("{}: {}", it.title, it.why.as_ref()?)));
    let red = run.remaining.iter().take(20).map(|it| format!("still red: {}: {}", it.test, it.message));
    let lines: Vec<_> =
        run.checked.iter().cloned().chain(blocked).chain(red).chain(run.notes.iter().cloned()).collect();
    let fate = match is_applied {
        true => "The patch is in your files.".into(),
        false if run.can_apply() => {
            format!("Your files are as they were; `switchback apply {}` writes the patch.", run.run)
        }
        false => String::new(),
    };
    let details = if lines.is_empty() { String::new() } else { code(&lines.join("\n")) };
    format!("Run {} ended as **{}**. {fate}\n{details}", run.run, json!(run.status).as_str().unwrap_or_default())
}

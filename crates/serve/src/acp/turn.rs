//! Handles one prompt: performs a run, streams its progress, and asks for permission wherever it needs a decision.

use agent_client_protocol_schema::v1::{
    self as acp, ContentBlock, SessionUpdate, ToolCallContent, ToolCallStatus, ToolKind,
};
use parking_lot::Mutex;
use serde_json::json;
use switchback_cancel::Cancel;
use switchback_hints::{Error, Result};
use switchback_text as text;
use switchback_workflows::{
    BuildOptions, FixOptions, Phase, ResumeOptions, Ruling, Run, Stage, Status, Subject, Waiting, build, decide, fix,
    resume,
};

use super::EditorSession;
use crate::rpc::{Peer, explained};

pub(super) const COMMANDS: &[(&str, &str)] = &[
    ("fix", "Mend the failing tests, or the bug that you describe"),
    ("build", "Build a spec in verified checkpoints"),
    ("resume", "Go on with the latest run"),
    ("reject", "Reject what the run is waiting for, and say why"),
];
const LONGEST_FILE: u64 = 256 << 10;

pub(super) struct Turn<'a> {
    session: &'a EditorSession,
    peer: &'a Peer,
    options: [&'a FixOptions; 2],
    cancel: &'a Cancel,
    shown: Mutex<EditorView>,
}

/// What the editor is currently showing of the run.
#[derive(Default)]
struct EditorView {
    /// The id and title of the step that is under way.
    step: Option<(String, String)>,
    is_searching: bool,
    plan: Vec<acp::PlanEntry>,
    patch: String,
}

impl<'a> Turn<'a> {
    pub(super) fn new(
        session: &'a EditorSession,
        peer: &'a Peer,
        options: [&'a FixOptions; 2],
        cancel: &'a Cancel,
    ) -> Self {
        Self { session, peer, options, cancel, shown: Mutex::default() }
    }

    /// Handles a prompt. An error is reported to the person as a message, not as a protocol error.
    pub(super) fn take(&self, prompt: &[ContentBlock]) {
        for block in prompt {
            self.session.record(SessionUpdate::UserMessageChunk(acp::ContentChunk::new(block.clone())));
        }
        let texts: Result<Vec<_>> = prompt.iter().map(text_of).collect();
        let outcome = texts.and_then(|texts| self.work(texts.join("\n\n").trim()));
        self.end_step(if outcome.is_ok() { ToolCallStatus::Completed } else { ToolCallStatus::Failed });
        let text = outcome.unwrap_or_else(|error| format!("That did not work: {}.", code(&explained(&error))));
        self.update(SessionUpdate::AgentMessageChunk(acp::ContentChunk::new(text.into())));
    }

    fn work(&self, prompt: &str) -> Result<String> {
        let workspace = &self.session.workspace;
        let cancel = self.cancel;
        let show = &|run: &Run| self.show(run);
        let (command, rest) = prompt
            .strip_prefix('/')
            .map_or(("", prompt), |rest| rest.split_once(char::is_whitespace).unwrap_or((rest, "")));
        let latest = self.session.run.lock().clone().map(|run| workspace.run(Some(&run))).transpose()?;
        let go_on = |run: &Run| resume(workspace, run, &ResumeOptions::default(), cancel, show);
        let rule = |run: &Run, approves: bool, reason: &str| {
            let mut ruling = Ruling::default();
            ruling.approves = approves;
            ruling.reason = reason.into();
            decide(workspace, run, &ruling)
                .and_then(|decided| if decided.plan.is_some() { go_on(&decided) } else { Ok(decided) })
        };
        let is_asking = latest
            .as_ref()
            .and_then(|latest| latest.waiting.as_ref())
            .is_some_and(|waiting| waiting.about == Subject::Question);
        let mut run = match (command, &latest) {
            ("", Some(run)) if is_asking => rule(run, true, rest)?,
            ("reject", Some(run)) => rule(run, false, rest)?,
            ("resume", Some(run)) => go_on(run)?,
            ("reject" | "resume", None) => {
                return Err(Error::new("this session has no run yet").hint("start one with /fix or /build"));
            }
            ("build", _) => {
                let mut spec = BuildOptions::default();
                let named =
                    Some(workspace.root().join(rest.trim())).filter(|path| !rest.contains('\n') && path.is_file());
                spec.spec = named.map_or(Ok(rest.into()), |named| read(&named))?;
                build(workspace, &spec, self.options[1], cancel, show)?
            }
            _ => {
                let mut options = self.options[0].clone();
                options.text = if command == "fix" { rest } else { prompt }.trim().into();
                fix(workspace, &options, cancel, show)?
            }
        };
        while let Some(waiting) = run.waiting.clone() {
            self.end_step(ToolCallStatus::Completed);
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
        self.end_step(ToolCallStatus::Completed);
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
        let is_new =
            !run.phase.is_empty() && self.shown.lock().step.as_ref().is_none_or(|(_, phase)| *phase != run.phase);
        // A search turns from one node to the next many times a second.
        let is_searching = matches!(run.current_phase(), Phase::TryingEdits(_));
        let was_searching = std::mem::replace(&mut self.shown.lock().is_searching, is_searching);
        if is_new && !(is_searching && was_searching) {
            self.end_step(ToolCallStatus::Completed);
            let id = self.begin(&run.phase, ToolKind::Think, ToolCallStatus::InProgress, Vec::new());
            self.shown.lock().step = Some((id, run.phase.clone()));
        }
        let plan = plan(run);
        let mut shown = self.shown.lock();
        if plan != shown.plan {
            self.update(SessionUpdate::Plan(acp::Plan::new(plan.clone())));
            shown.plan = plan;
        }
        if run.patch != shown.patch {
            self.begin(
                &format!("A patch for {}", text::list_truncated(&run.files)),
                ToolKind::Edit,
                ToolCallStatus::Completed,
                self.diffs(run),
            );
            shown.patch.clone_from(&run.patch);
        }
    }

    /// Shows a new tool call, and returns its id.
    fn begin(&self, title: &str, kind: ToolKind, status: ToolCallStatus, content: Vec<ToolCallContent>) -> String {
        let id = format!("{:016x}", fastrand::u64(..));
        self.update(SessionUpdate::ToolCall(
            acp::ToolCall::new(id.clone(), title).kind(kind).status(status).content(content),
        ));
        id
    }

    fn end(&self, id: String, status: ToolCallStatus) {
        self.update(SessionUpdate::ToolCallUpdate(acp::ToolCallUpdate::new(
            id,
            acp::ToolCallUpdateFields::new().status(status),
        )));
    }

    fn end_step(&self, status: ToolCallStatus) {
        let step = self.shown.lock().step.take();
        if let Some((id, _)) = step {
            self.end(id, status);
        }
    }

    /// Asks the person for permission. Returns whether they approved, or `None` if they gave no answer.
    fn permission(&self, title: &str, content: Vec<ToolCallContent>) -> Option<bool> {
        const APPROVE: &str = "approve";
        let id = self.begin(title, ToolKind::Edit, ToolCallStatus::Pending, content.clone());
        let options = vec![
            acp::PermissionOption::new(APPROVE, "Yes", acp::PermissionOptionKind::AllowOnce),
            acp::PermissionOption::new("reject", "No", acp::PermissionOptionKind::RejectOnce),
        ];
        let fields = acp::ToolCallUpdateFields::new().title(title).kind(ToolKind::Edit).content(content);
        let request = acp::RequestPermissionRequest::new(
            self.session.id.clone(),
            acp::ToolCallUpdate::new(id.clone(), fields),
            options,
        );
        let answer = self.peer.ask("session/request_permission", json!(request), self.cancel).unwrap_or_default();
        let is_approved =
            match serde_json::from_value(answer).map(|response: acp::RequestPermissionResponse| response.outcome) {
                Ok(acp::RequestPermissionOutcome::Selected(choice)) if !self.cancel.is_cancelled() => {
                    Some(&*choice.option_id.0 == APPROVE)
                }
                _ => None,
            };
        self.end(id, if is_approved == Some(true) { ToolCallStatus::Completed } else { ToolCallStatus::Failed });
        is_approved
    }

    /// What a person has to see in order to decide.
    fn evidence(&self, run: &Run, waiting: &Waiting) -> Vec<ToolCallContent> {
        let (patch, findings) = if waiting.about == Subject::Patch {
            (&run.patch, &run.findings)
        } else {
            (&waiting.patch, &waiting.findings)
        };
        let findings: String = findings
            .iter()
            .map(|finding| format!("{}:{}: {}\n", finding.path, finding.line, finding.message))
            .collect();
        [&waiting.text, patch, &findings]
            .into_iter()
            .filter(|part| !part.is_empty())
            .map(|part| code(part).into())
            .collect()
    }

    fn diffs(&self, run: &Run) -> Vec<ToolCallContent> {
        let diff = |(path, old, new): (&str, Option<&[u8]>, &[u8])| {
            let path = self.session.workspace.root().join(path).to_string_lossy().into_owned();
            let old = old.map(|old| String::from_utf8_lossy(old).into_owned());
            ToolCallContent::Diff(acp::Diff::new(path, String::from_utf8_lossy(new)).old_text(old))
        };
        run.contents().map(diff).collect()
    }

    fn update(&self, update: SessionUpdate) {
        self.session.update(self.peer, update);
    }
}

/// The text of one block of a prompt. A link to a file stands for its content, and any other link for itself.
fn text_of(block: &ContentBlock) -> Result<String> {
    match block {
        ContentBlock::Text(content) => Ok(content.text.clone()),
        ContentBlock::Resource(acp::EmbeddedResource {
            resource: acp::EmbeddedResourceResource::TextResourceContents(contents),
            ..
        }) => Ok(contents.text.clone()),
        ContentBlock::ResourceLink(link) => {
            match url::Url::parse(&link.uri).ok().and_then(|url| url.to_file_path().ok()) {
                Some(folder) if folder.is_dir() => Ok(folder.display().to_string()),
                Some(file) => read(&file),
                None => Ok(link.uri.clone()),
            }
        }
        _ => Err(Error::new("a part of the prompt is not text").hint("send text, or a link to a file")),
    }
}

fn read(path: &std::path::Path) -> Result<String> {
    let is_short = path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() <= LONGEST_FILE);
    let bytes = is_short.then(|| std::fs::read(path).ok()).flatten();
    bytes
        .map(|bytes| text::decode(&bytes))
        .ok_or_else(|| Error::new(format!("cannot read {}", path.display())).hint("name a file of at most 256 KiB"))
}

/// Wraps `text` in a code fence. Editors render Markdown, and text from the project or a worker must not be rendered as
/// such.
fn code(text: &str) -> String {
    let fence = "`".repeat(text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("\n{fence}\n{}\n{fence}\n", text.trim_end())
}

/// Returns the plan entries to show: a build's checkpoints, or the tests of a fix.
fn plan(run: &Run) -> Vec<acp::PlanEntry> {
    use acp::PlanEntryStatus::{Completed, InProgress, Pending};

    let entry = |content: &str, status| acp::PlanEntry::new(content, acp::PlanEntryPriority::Medium, status);
    if run.plan.is_none() {
        let mended = run.mended.iter().map(|test| entry(test, Completed));
        return mended.chain(run.remaining.iter().map(|red| entry(&red.test, InProgress))).take(50).collect();
    }
    let next = run.checkpoints.iter().position(|checkpoint| checkpoint.status != Stage::Done);
    let entries = run.checkpoints.iter().enumerate().map(|(index, checkpoint)| match checkpoint.status {
        Stage::Done => entry(&checkpoint.title, Completed),
        _ => entry(&checkpoint.title, if Some(index) == next { InProgress } else { Pending }),
    });
    entries.collect()
}

fn summary(run: &Run, is_applied: bool) -> String {
    let blocked = run
        .checkpoints
        .iter()
        .filter_map(|checkpoint| Some(format!("{}: {}", checkpoint.title, checkpoint.why.as_ref()?)));
    let red = run.remaining.iter().take(20).map(|red| format!("still red: {}: {}", red.test, red.message));
    let evidence = [run.evidence.behaviour_lines(), run.evidence.testing_lines()].concat();
    let lines: Vec<_> = evidence
        .into_iter()
        .chain(run.checked.iter().cloned())
        .chain(blocked)
        .chain(red)
        .chain(run.all_notes())
        .collect();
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

//! The agent's side of version 1 of the Agent Client Protocol: an editor's sessions, and their history.

mod turn;

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use agent_client_protocol_schema::{ProtocolVersion, v1 as acp};
use parking_lot::Mutex;
use serde_json::{Value, json};
use switchback_cancel::Cancel;
use switchback_error::Context;
use switchback_hints::Error;
use switchback_workflows::{Backend, FixOptions, Workspace};

use self::turn::{COMMANDS, Turn};
use crate::rpc::{Call, ErrorResponse, Peer, Service, Streams, listen, parse};

struct Agent<'a> {
    backend: Backend,
    /// The workers and budgets of a fix, and of a build.
    options: [&'a FixOptions; 2],
    sessions: Mutex<HashMap<String, Arc<EditorSession>>>,
}

struct EditorSession {
    id: String,
    workspace: Workspace,
    /// A log of the updates sent to the editor, one per line.
    history: Mutex<File>,
    /// The id of the session's latest run.
    run: Mutex<Option<String>>,
    /// Cancels the turn in progress.
    turn: Mutex<Option<Cancel>>,
}

/// Serves ACP until the editor disconnects or `cancel` fires. `options` are for a fix and for a build, in that order.
pub fn acp(backend: Backend, options: [&FixOptions; 2], streams: Streams, cancel: &Cancel) {
    listen(&Agent { backend, options, sessions: Mutex::default() }, streams, cancel);
}

impl Service for Agent<'_> {
    fn request<'s>(&'s self, call: &Call<'s, '_>, method: &str, params: Value) -> Result<Value, ErrorResponse> {
        match method {
            "initialize" => {
                let prompts = acp::PromptCapabilities::new().embedded_context(true);
                let about = acp::InitializeResponse::new(ProtocolVersion::V1)
                    .agent_capabilities(acp::AgentCapabilities::new().load_session(true).prompt_capabilities(prompts))
                    .agent_info(acp::Implementation::new("switchback", env!("CARGO_PKG_VERSION")));
                Ok(json!(about))
            }
            "session/new" => {
                let request: acp::NewSessionRequest = parse(with_servers(params)).map_err(ErrorResponse::bad_params)?;
                let session = self.open(call.peer, &request.cwd, None)?;
                call.notify_after_answer("session/update", session.commands());
                Ok(json!(acp::NewSessionResponse::new(session.id.clone())))
            }
            "session/load" => {
                let request: acp::LoadSessionRequest =
                    parse(with_servers(params)).map_err(ErrorResponse::bad_params)?;
                let session = self.open(call.peer, &request.cwd, Some(request.session_id.to_string()))?;
                call.notify_after_answer("session/update", session.commands());
                Ok(json!(acp::LoadSessionResponse::new()))
            }
            "session/prompt" => {
                self.prompt(call, parse(params).map_err(ErrorResponse::bad_params)?).map(|response| json!(response))
            }
            _ => Err(ErrorResponse::no_method(method)),
        }
    }

    fn notification(&self, _: &Peer, method: &str, params: &Value) {
        if method == "session/cancel"
            && let Ok(acp::CancelNotification { session_id, .. }) = parse(params.clone())
            && let Some(session) = self.sessions.lock().get(&*session_id.0)
            && let Some(turn) = &*session.turn.lock()
        {
            turn.cancel();
        }
    }
}

/// Sets `mcpServers` to an empty list. Switchback uses none of the editor's MCP servers, so it accepts a request
/// without that field.
fn with_servers(mut params: Value) -> Value {
    if let Some(fields) = params.as_object_mut() {
        fields.insert("mcpServers".into(), json!([]));
    }
    params
}

fn unknown(session: &str) -> ErrorResponse {
    ErrorResponse::bad_params(format!("there is no session `{session:.40}` here; start one with `session/new`"))
}

impl Agent<'_> {
    fn prompt(&self, call: &Call<'_, '_>, request: acp::PromptRequest) -> Result<acp::PromptResponse, ErrorResponse> {
        let id = &*request.session_id.0;
        let session = self.sessions.lock().get(id).cloned().ok_or_else(|| unknown(id))?;
        let cancel = call.cancel.child();
        match &mut *session.turn.lock() {
            Some(_) => return Err(ErrorResponse::bad_params("this session is still answering another prompt")),
            idle => *idle = Some(cancel.clone()),
        }
        Turn::new(&session, call.peer, self.options, &cancel).take(&request.prompt);
        *session.turn.lock() = None;
        Ok(acp::PromptResponse::new(if cancel.is_cancelled() {
            acp::StopReason::Cancelled
        } else {
            acp::StopReason::EndTurn
        }))
    }

    /// Opens a new session, or loads an existing one and replays its history to the editor.
    fn open(&self, peer: &Peer, cwd: &Path, session_id: Option<String>) -> Result<Arc<EditorSession>, ErrorResponse> {
        let mut workspace = Workspace::open(cwd)?;
        workspace.backend = self.backend;
        let id = session_id.clone().unwrap_or_else(|| format!("{:016x}", fastrand::u64(..)));
        let path = workspace.sessions()?.join(&id);
        if session_id.is_some() && !(id.chars().all(|letter| letter.is_ascii_hexdigit()) && path.is_file()) {
            return Err(unknown(&id));
        }
        let history = File::options()
            .create(true)
            .append(true)
            .open(&path)
            .context("cannot keep the session")
            .map_err(Error::from)?;
        let text = std::fs::read_to_string(&path).unwrap_or_default();
        let mut run = None;
        for update in text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
            run = update["_meta"]["run"].as_str().map(String::from).or(run);
            peer.notify("session/update", json!({ "sessionId": id, "update": update }));
        }
        let session = EditorSession {
            id: id.clone(),
            workspace,
            history: history.into(),
            run: run.into(),
            turn: Mutex::default(),
        };
        Ok(self.sessions.lock().entry(id).or_insert(session.into()).clone())
    }
}

impl EditorSession {
    /// Appends an update to the history, and returns it as JSON. Write errors are ignored, since they only shorten a
    /// later replay.
    fn record(&self, update: acp::SessionUpdate) -> Value {
        let mut update = json!(update);
        update["_meta"] = json!({ "run": *self.run.lock() });
        let _ = self.history.lock().write_all(format!("{update}\n").as_bytes());
        update
    }

    fn update(&self, peer: &Peer, update: acp::SessionUpdate) {
        peer.notify("session/update", json!({ "sessionId": self.id, "update": self.record(update) }));
    }

    /// The update that lists the slash commands. An editor refuses one that it has not been told of.
    fn commands(&self) -> Value {
        let commands = COMMANDS.iter().map(|(name, description)| acp::AvailableCommand::new(*name, *description));
        let update = acp::SessionUpdate::AvailableCommandsUpdate(acp::AvailableCommandsUpdate::new(commands.collect()));
        json!(acp::SessionNotification::new(self.id.clone(), update))
    }
}

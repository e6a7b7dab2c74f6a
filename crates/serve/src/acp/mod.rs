//! The agent's side of version 1 of the Agent Client Protocol: an editor's sessions, and their history.

mod turn;

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use switchback_cancel::Cancel;
use switchback_error::Context;
use switchback_hints::Error;
use switchback_workflows::{Backend, FixOptions, Workspace};

use self::turn::{COMMANDS, Turn};
use crate::rpc::{Call, Fault, Peer, Service, Streams, listen, parse};

struct Agent<'a> {
    backend: Backend,
    /// The workers and budgets of a fix, and of a build.
    options: [&'a FixOptions; 2],
    sessions: Mutex<HashMap<String, Arc<Session>>>,
}

struct Session {
    id: String,
    workspace: Workspace,
    /// Each update that the editor has been sent, a line each.
    history: Mutex<File>,
    /// The latest run.
    run: Mutex<Option<String>>,
    /// Stops the turn that is under way.
    turn: Mutex<Option<Cancel>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Opening {
    cwd: PathBuf,
    session_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Prompt {
    session_id: String,
    prompt: Vec<Value>,
}

/// Serves until the editor goes, or `cancel` fires. `options` are those of a fix, and those of a build.
pub fn acp(backend: Backend, options: [&FixOptions; 2], streams: Streams, cancel: &Cancel) {
    listen(&Agent { backend, options, sessions: Mutex::default() }, streams, cancel);
}

impl Service for Agent<'_> {
    fn request<'s>(&'s self, call: &Call<'s, '_>, method: &str, params: Value) -> Result<Value, Fault> {
        match method {
            "initialize" => Ok(json!({
                "protocolVersion": 1,
                "agentCapabilities": { "loadSession": true, "promptCapabilities": { "embeddedContext": true } },
                "agentInfo": { "name": "switchback", "version": env!("CARGO_PKG_VERSION") },
                "authMethods": [],
            })),
            "session/new" => {
                let session =
                    self.open(call.peer, Opening { session_id: None, ..parse(params).map_err(Fault::bad_params)? })?;
                Ok(json!({ "sessionId": session.id }))
            }
            "session/load" if params["sessionId"].is_string() => {
                self.open(call.peer, parse(params).map_err(Fault::bad_params)?).map(|_| json!({}))
            }
            "session/load" => Err(Fault::bad_params("missing field `sessionId`")),
            "session/prompt" => {
                let Prompt { session_id, prompt } = parse(params).map_err(Fault::bad_params)?;
                let session = self.sessions.lock().get(&session_id).cloned().ok_or_else(|| unknown(&session_id))?;
                let cancel = call.cancel.child();
                match &mut *session.turn.lock() {
                    Some(_) => return Err(Fault::bad_params("this session is still answering another prompt")),
                    idle => *idle = Some(cancel.clone()),
                }
                Turn::new(&session, call.peer, self.options, &cancel).take(&prompt);
                *session.turn.lock() = None;
                Ok(json!({ "stopReason": if cancel.is_cancelled() { "cancelled" } else { "end_turn" } }))
            }
            _ => Err(Fault::no_method(method)),
        }
    }

    fn notification(&self, _: &Peer, method: &str, params: &Value) {
        let session = params["sessionId"].as_str().and_then(|it| self.sessions.lock().get(it).cloned());
        for it in session.filter(|_| method == "session/cancel").iter().flat_map(|it| it.turn.lock().clone()) {
            it.cancel();
        }
    }
}

fn unknown(session: &str) -> Fault {
    Fault::bad_params(format!("there is no session `{session:.40}` here; start one with `session/new`"))
}

impl Agent<'_> {
    /// A session that has been before is played back to the editor.
    fn open(&self, peer: &Peer, Opening { cwd, session_id }: Opening) -> Result<Arc<Session>, Fault> {
        let mut workspace = Workspace::open(&cwd)?;
        workspace.backend = self.backend;
        let id = session_id.clone().unwrap_or_else(|| format!("{:016x}", fastrand::u64(..)));
        let path = workspace.sessions()?.join(&id);
        if session_id.is_some() && !(id.chars().all(|it| it.is_ascii_hexdigit()) && path.is_file()) {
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
        for update in text.lines().filter_map(|it| serde_json::from_str::<Value>(it).ok()) {
            run = update["_meta"]["run"].as_str().map(String::from).or(run);
            peer.notify("session/update", json!({ "sessionId": id, "update": update }));
        }
        let session =
            Session { id: id.clone(), workspace, history: history.into(), run: run.into(), turn: Mutex::default() };
        Ok(self.sessions.lock().entry(id).or_insert(session.into()).clone())
    }
}

impl Session {
    /// A history that cannot be written only makes a later reload shorter.
    fn record(&self, mut update: Value) -> Value {
        update["_meta"] = json!({ "run": *self.run.lock() });
        let _ = self.history.lock().write_all(format!("{update}\n").as_bytes());
        update
    }

    fn update(&self, peer: &Peer, update: Value) {
        peer.notify("session/update", json!({ "sessionId": self.id, "update": self.record(update) }));
    }

    fn offer_commands(&self, peer: &Peer) {
        let commands = Value::from_iter(
            COMMANDS.iter().map(|(name, description)| json!({ "name": name, "description": description })),
        );
        let update = json!({ "sessionUpdate": "available_commands_update", "availableCommands": commands });
        peer.notify("session/update", json!({ "sessionId": self.id, "update": update }));
    }
}

//! The client's side of one prompt turn in version 1 of the Agent Client Protocol: JSON-RPC, a message to a line.

use std::fs::File;
use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Read, Write};

use serde_json::{Value, json};
use switchback_events::secrets::mask;
use switchback_events::{Cancel, Context, Error, Result, text};
use switchback_sandbox::{Command, Exit, Progress, View};

const VERSION: u64 = 1;
const LONGEST_MESSAGE: u64 = 64 << 20;

/// How the agent ended, which is with 0 once its turn has; or why it cannot work.
pub(super) fn converse(
    view: &mut View<'_>,
    command: &Command,
    task: &str,
    log: &File,
    limit: &Cancel,
) -> Result<Result<Exit>> {
    let streams = || io::Result::Ok((io::pipe()?, io::pipe()?, log.try_clone()?));
    let ((input, to), (from, output), log) = streams().context("cannot make a pipe")?;
    let (cwd, task) = (command.dir.to_string_lossy().into_owned(), task.to_owned());
    let mut process = view.start_on(command, [input.into(), output.into(), log.into()], limit)?;
    // Its pipes close with the agent, and that ends the thread.
    let mut turn =
        Some(std::thread::spawn(move || Peer { to, from: BufReader::new(from), id: 0 }.take_turn(&cwd, &task)));
    loop {
        let progress = process.next()?;
        match (turn.take_if(|it| it.is_finished()).map(|it| it.join()), progress) {
            (Some(Ok(Ok(()))), _) => return Ok(Ok(Exit::Code(0))),
            (Some(Ok(Err(Some(error)))), _) => return Ok(Err(error)),
            (_, Progress::Ended(Exit::Code(0))) if turn.is_none() => {
                let error = Error::new("the ACP agent ended without finishing a turn");
                return Ok(Err(error.hint("start it in its ACP mode, or give it to --agent instead")));
            }
            (_, Progress::Ended(Exit::Code(0))) if !limit.is_cancelled() => {}
            (_, Progress::Ended(exit)) => return Ok(Ok(exit)),
            _ => {}
        }
    }
}

struct Peer {
    to: PipeWriter,
    from: BufReader<PipeReader>,
    id: u64,
}

/// `None` if the agent has closed its streams.
type Trouble = Option<Error>;

impl Peer {
    fn take_turn(&mut self, cwd: &str, task: &str) -> Result<(), Trouble> {
        // The agent works on its copy with its own tools.
        let capabilities = json!({ "fs": { "readTextFile": false, "writeTextFile": false }, "terminal": false });
        let client = json!({ "name": "switchback", "version": env!("CARGO_PKG_VERSION") });
        let hello = json!({ "protocolVersion": VERSION, "clientCapabilities": capabilities, "clientInfo": client });
        let version = &self.ask("initialize", hello)?["protocolVersion"];
        if version != VERSION {
            let error =
                Error::new(format!("the agent speaks version {version} of ACP, and switchback version {VERSION}"));
            return Err(Some(error.hint("give its plain command to --agent instead")));
        }
        let session = self.ask("session/new", json!({ "cwd": cwd, "mcpServers": [] }))?;
        let prompt = json!({ "sessionId": session["sessionId"], "prompt": [{ "type": "text", "text": task }] });
        self.ask("session/prompt", prompt).map(drop)
    }

    /// Answers the agent's own requests until it has answered this one.
    fn ask(&mut self, method: &str, params: Value) -> Result<Value, Trouble> {
        self.id += 1;
        self.send(json!({ "id": self.id, "method": method, "params": params }))?;
        loop {
            let mut line = Vec::new();
            self.from
                .by_ref()
                .take(LONGEST_MESSAGE)
                .read_until(b'\n', &mut line)
                .ok()
                .filter(|it| *it > 0)
                .ok_or(None)?;
            let message: Value = serde_json::from_slice(&line).unwrap_or_default();
            match (&message["id"], message["method"].as_str()) {
                (Value::Null, _) => {}
                (id, Some("session/request_permission")) => {
                    let options = message["params"]["options"].as_array().into_iter().flatten();
                    let allow = ["allow_once", "allow_always"]
                        .iter()
                        .find_map(|kind| options.clone().find(|it| it["kind"] == *kind));
                    let outcome = allow.map_or(
                        json!({ "outcome": "cancelled" }),
                        |it| json!({ "outcome": "selected", "optionId": it["optionId"] }),
                    );
                    self.send(json!({ "id": id, "result": { "outcome": outcome } }))?;
                }
                (id, Some(_)) => {
                    self.send(json!({ "id": id, "error": { "code": -32601, "message": "Method not found" } }))?
                }
                (id, None) if *id != self.id => {}
                _ if message["error"].is_null() => return Ok(message["result"].clone()),
                _ => {
                    let error = Error::new(format!("the ACP agent refused `{method}`"))
                        .cause(text::cut(&mask(&message["error"].to_string()), 600));
                    return Err(Some(error.hint("start the agent by hand once, and log in to it if it asks")));
                }
            }
        }
    }

    fn send(&mut self, mut message: Value) -> Result<(), Trouble> {
        message["jsonrpc"] = "2.0".into();
        self.to.write_all(format!("{message}\n").as_bytes()).map_err(|_| None)
    }
}

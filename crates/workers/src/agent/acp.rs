//! The client's side of one prompt turn in version 1 of the Agent Client Protocol.

use std::fs::File;

use serde_json::{Value, json};
use switchback_cancel::Cancel;
use switchback_error::Problem;
use switchback_sandbox::{Command, Exit, Framing, ProcessEvent, RpcClient, View};
use switchback_secrets::mask;
use switchback_text as text;

use crate::error::Result;

const VERSION: u64 = 1;

/// How the agent ended, which is with 0 once its turn has; or why it cannot work.
pub(super) fn converse(
    view: &mut View<'_>,
    command: &Command,
    task: &str,
    log: &File,
    limit: &Cancel,
) -> Result<Result<Exit, Problem>> {
    let (dialogue, streams) = RpcClient::open(Framing::Lines, log)?;
    let cwd = command.dir.to_string_lossy().into_owned();
    let task = task.to_owned();
    let mut process = view.start_on(command, streams, limit)?;
    // Its pipes close with the agent, and that ends the thread.
    let mut turn = Some(std::thread::spawn(move || take_turn(dialogue, &cwd, &task)));
    loop {
        let progress = process.next()?;
        match (turn.take_if(|it| it.is_finished()).map(|it| it.join()), progress) {
            (Some(Ok(Ok(()))), _) => return Ok(Ok(Exit::Code(0))),
            (Some(Ok(Err(Some(error)))), _) => return Ok(Err(error)),
            (_, ProcessEvent::Ended(Exit::Code(0))) if turn.is_none() => {
                let error = Problem::new("the ACP agent ended without finishing a turn");
                return Ok(Err(error.hint("start it in its ACP mode, or give it to --agent instead")));
            }
            (_, ProcessEvent::Ended(Exit::Code(0))) if !limit.is_cancelled() => {}
            (_, ProcessEvent::Ended(exit)) => return Ok(Ok(exit)),
            _ => {}
        }
    }
}

/// The error is `None` if the agent has closed its streams.
fn take_turn(mut dialogue: RpcClient, cwd: &str, task: &str) -> Result<(), Option<Problem>> {
    let mut ask = |method: &str, params: Value| {
        dialogue.request(method, &params, &Cancel::default(), &mut permit).or(Err(None))?.map_err(|refusal| {
            let error = Problem::new(format!("the ACP agent refused `{method}`"))
                .cause(text::cut(&mask(&refusal.to_string()), 600));
            Some(error.hint("start the agent by hand once, and log in to it if it asks"))
        })
    };
    // The agent works on its copy with its own tools.
    let capabilities = json!({ "fs": { "readTextFile": false, "writeTextFile": false }, "terminal": false });
    let client = json!({ "name": "switchback", "version": env!("CARGO_PKG_VERSION") });
    let hello = json!({ "protocolVersion": VERSION, "clientCapabilities": capabilities, "clientInfo": client });
    let version = &ask("initialize", hello)?["protocolVersion"];
    if version != VERSION {
        let error =
            Problem::new(format!("the agent speaks version {version} of ACP, and switchback version {VERSION}"));
        return Err(Some(error.hint("give its plain command to --agent instead")));
    }
    let session = ask("session/new", json!({ "cwd": cwd, "mcpServers": [] }))?;
    let prompt = json!({ "sessionId": session["sessionId"], "prompt": [{ "type": "text", "text": task }] });
    ask("session/prompt", prompt).map(drop)
}

/// Grants a request for permission, which is the only kind that an agent may make.
fn permit(message: &Value) -> Option<Value> {
    let options = message["params"]["options"].as_array().into_iter().flatten();
    let allow = ["allow_once", "allow_always"].iter().find_map(|kind| options.clone().find(|it| it["kind"] == *kind));
    let outcome = allow
        .map_or(json!({ "outcome": "cancelled" }), |it| json!({ "outcome": "selected", "optionId": it["optionId"] }));
    (message["method"] == "session/request_permission").then(|| json!({ "outcome": outcome }))
}

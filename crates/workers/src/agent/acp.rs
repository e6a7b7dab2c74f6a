//! The client's side of one prompt turn in version 1 of the Agent Client Protocol.

use std::fs::File;

use agent_client_protocol_schema::{ProtocolVersion, v1 as acp};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use switchback_cancel::Cancel;
use switchback_error::Problem;
use switchback_rpc_client::{Framing, RpcClient};
use switchback_sandbox::{Command, Exit, ProcessEvent, View};
use switchback_secrets::mask;
use switchback_text as text;

use crate::error::Result;

/// Starts an ACP agent and gives it `task`. Returns its exit, which counts as 0 once its turn is over, or the problem
/// that keeps it from working.
pub(super) fn converse(
    view: &mut View<'_>,
    command: &Command,
    task: &str,
    log: &File,
    limit: &Cancel,
) -> Result<Result<Exit, Problem>> {
    let (client, streams) = RpcClient::open(Framing::Lines, log)?;
    let cwd = command.dir.to_string_lossy().into_owned();
    let task = task.to_owned();
    let mut process = view.start_on(command, streams, limit)?;
    // The agent's pipes close when it exits, which ends the thread.
    let mut turn = Some(std::thread::spawn(move || take_turn(client, &cwd, &task)));
    loop {
        let progress = process.next()?;
        match (turn.take_if(|thread| thread.is_finished()).map(|thread| thread.join()), progress) {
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

/// Opens a session and sends `task` as one prompt. The error is `None` if the agent has closed its streams.
fn take_turn(mut agent: RpcClient, cwd: &str, task: &str) -> Result<(), Option<Problem>> {
    // The agent works on its copy with its own tools, so it is offered no files and no terminal.
    let hello = acp::InitializeRequest::new(ProtocolVersion::V1)
        .client_info(acp::Implementation::new("switchback", env!("CARGO_PKG_VERSION")));
    let about: acp::InitializeResponse = ask(&mut agent, "initialize", hello)?;
    if about.protocol_version != ProtocolVersion::V1 {
        let problem = Problem::new(format!(
            "the agent speaks version {} of ACP, and switchback version 1",
            about.protocol_version
        ));
        return Err(Some(problem.hint("give its plain command to --agent instead")));
    }
    let session: acp::NewSessionResponse = ask(&mut agent, "session/new", acp::NewSessionRequest::new(cwd))?;
    let prompt = acp::PromptRequest::new(session.session_id, vec![task.into()]);
    // The agent's edits count, whatever stop reason it gives.
    ask::<Value>(&mut agent, "session/prompt", prompt).map(drop)
}

fn ask<T: DeserializeOwned>(agent: &mut RpcClient, method: &str, params: impl Serialize) -> Result<T, Option<Problem>> {
    match agent.request(method, &json!(params), &Cancel::default(), &mut permit).or(Err(None))? {
        Ok(answer) => serde_json::from_value(answer).map_err(|cause| {
            let problem =
                Problem::new(format!("the ACP agent's answer to `{method}` is not of the protocol")).cause(cause);
            Some(problem.hint("give its plain command to --agent instead"))
        }),
        Err(refusal) => {
            let problem = Problem::new(format!("the ACP agent refused `{method}`"))
                .cause(text::cut(&mask(&refusal.to_string()), 600));
            Err(Some(problem.hint("start the agent by hand once, and log in to it if it asks")))
        }
    }
}

/// Grants a request for permission, the only kind of request that an agent may make. `None` for any other message.
fn permit(message: &Value) -> Option<Value> {
    if message["method"] != "session/request_permission" {
        return None;
    }
    let options: Vec<acp::PermissionOption> =
        serde_json::from_value(message["params"]["options"].clone()).unwrap_or_default();
    let kinds = [acp::PermissionOptionKind::AllowOnce, acp::PermissionOptionKind::AllowAlways];
    let outcome = match kinds.iter().find_map(|kind| options.iter().find(|option| option.kind == *kind)) {
        Some(option) => {
            acp::RequestPermissionOutcome::Selected(acp::SelectedPermissionOutcome::new(option.option_id.clone()))
        }
        None => acp::RequestPermissionOutcome::Cancelled,
    };
    Some(json!(acp::RequestPermissionResponse::new(outcome)))
}

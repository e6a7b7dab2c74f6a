//! The Model Context Protocol. Revisions up to 2025-11-25 start with an `initialize` handshake; from 2026-07-28, each
//! request names its own revision.

mod jobs;
mod pages;
mod tools;

use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use serde_json::{Value, json};
use switchback_cancel::Cancel;
use switchback_hints::Error;
use switchback_workflows::{FixOptions, Workbench, Workspace};

use self::jobs::Jobs;
use self::pages::Pages;
use self::tools::{TOOLS, Work};
use crate::rpc::{Call, ErrorResponse, Peer, Service, Streams, listen};

const STATELESS: &str = "2026-07-28";
/// The supported revisions that use a handshake, newest first. Tools work the same in all of them.
const WITH_HANDSHAKE: &[&str] = &["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const META: &str = "io.modelcontextprotocol";
const INSTRUCTIONS: &str = "Switchback knows this repository and judges changes to it. Find code with `map`, `locate` and \
    `symbol`. To try ideas without touching the user's files: `fork`, `edit`, `run`, go `back` if it was no good, and \
    `submit`. Before you call your own edits of the work tree done, `verify` them. `fix` searches for a patch by itself.";

struct McpServer<'a> {
    workspace: &'a Workspace,
    /// The workers and the budget of `fix`. Only the user may set these, not a client.
    options: &'a FixOptions,
    bench: Workbench<'a>,
    jobs: Jobs,
    pages: Pages,
}

/// Serves MCP until the client disconnects or `cancel` fires.
pub fn mcp(workspace: &Workspace, options: &FixOptions, streams: Streams, cancel: &Cancel) {
    listen(
        &McpServer {
            workspace,
            options,
            bench: Workbench::new(workspace, &options.command),
            jobs: Default::default(),
            pages: Default::default(),
        },
        streams,
        cancel,
    );
}

impl Service for McpServer<'_> {
    fn request<'s>(&'s self, call: &Call<'s, '_>, method: &str, params: Value) -> Result<Value, ErrorResponse> {
        let about = json!({ "name": "switchback", "version": env!("CARGO_PKG_VERSION") });
        let capabilities = json!({ "tools": {} });
        let is_stateless = match params["_meta"].get(format!("{META}/protocolVersion")) {
            Some(version) if version != STATELESS && WITH_HANDSHAKE.iter().all(|known| version != known) => {
                let data = json!({ "supported": [STATELESS, WITH_HANDSHAKE[0]], "requested": version });
                return Err(ErrorResponse { code: -32022, message: "Unsupported protocol version".into(), data });
            }
            version => version.is_some_and(|version| version == STATELESS) || method == "server/discover",
        };
        if is_stateless && !params["_meta"][format!("{META}/clientCapabilities")].is_object() {
            return Err(ErrorResponse::bad_params(format!(
                "`_meta` needs `{META}/protocolVersion` and `{META}/clientCapabilities`"
            )));
        }
        let mut result = match method {
            "initialize" => {
                let version = WITH_HANDSHAKE
                    .iter()
                    .find(|known| params["protocolVersion"] == **known)
                    .unwrap_or(&WITH_HANDSHAKE[0]);
                json!({ "protocolVersion": version, "capabilities": capabilities, "serverInfo": about, "instructions": INSTRUCTIONS })
            }
            "server/discover" => {
                json!({ "supportedVersions": [STATELESS, WITH_HANDSHAKE[0]], "capabilities": capabilities, "instructions": INSTRUCTIONS })
            }
            "ping" if !is_stateless => json!({}),
            "tools/list" => json!({ "tools": Value::from_iter(TOOLS.iter().map(tools::Tool::describe)) }),
            "tools/call" => self.call(call, params)?,
            _ => return Err(ErrorResponse::no_method(method)),
        };
        if is_stateless {
            result["resultType"] = "complete".into();
            result["_meta"] = json!({ format!("{META}/serverInfo"): about });
            if method != "tools/call" {
                result["ttlMs"] = 3_600_000.into();
                result["cacheScope"] = "public".into();
            }
        }
        Ok(result)
    }

    fn notification(&self, peer: &Peer, method: &str, params: &Value) {
        if method == "notifications/cancelled" {
            peer.cancel_request(&params["requestId"]);
        }
    }
}

impl McpServer<'_> {
    fn call<'s>(&'s self, call: &Call<'s, '_>, params: Value) -> Result<Value, ErrorResponse> {
        let name = params["name"].as_str().unwrap_or_default();
        let token = &params["_meta"]["progressToken"];
        let tool = TOOLS.iter().find(|tool| tool.name == name);
        let tool = tool.ok_or_else(|| {
            ErrorResponse::bad_params(format!("there is no tool `{name:.100}`; `tools/list` has them"))
        })?;
        let mut arguments = params["arguments"].clone();
        let background =
            arguments.as_object_mut().filter(|_| tool.is_long).and_then(|fields| fields.remove("background"));
        let outcome = if background == Some(true.into()) {
            self.jobs
                .start(call, move |cancel, progress| (tool.run)(&Work { server: self, cancel, progress }, arguments))
        } else {
            let count = AtomicU64::new(1);
            let last = Mutex::new(String::new());
            let progress = |_: Option<&str>, phase: &str| {
                let mut last = last.lock();
                if !token.is_null() && !call.cancel.is_cancelled() && *last != phase {
                    let progress = count.fetch_add(1, Ordering::Relaxed);
                    call.peer.notify(
                        "notifications/progress",
                        json!({ "progressToken": token, "progress": progress, "message": phase }),
                    );
                    *last = phase.into();
                }
            };
            (tool.run)(&Work { server: self, cancel: &call.cancel, progress: &progress }, arguments)
        };
        let failed = |error: &Error| json!({ "status": "error", "error": error });
        let is_error = outcome.is_err();
        let mut value = outcome.unwrap_or_else(|error| failed(&error));
        // Do not mask source text, since a client edits what it reads.
        if !["read", "more"].contains(&name) {
            switchback_secrets::mask_known_in(&mut value, &["patch", "path", "files", "branch"]);
        }
        let value = if name == "more" { value } else { self.pages.bounded(value) };
        Ok(
            json!({ "content": [{ "type": "text", "text": value.to_string() }], "structuredContent": value, "isError": is_error }),
        )
    }
}

//! Writes the settings by which a coding agent finds switchback's MCP server and runs its stop hook.

use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Value, json};
use switchback_error::Context;
use switchback_hints::{Error, Result};
use switchback_state::write_atomically;

use crate::Workspace;

/// How many seconds an agent waits for a verdict.
const TIMEOUT: u32 = 900;
/// How often Cursor is sent back to work in a row. The others say themselves when they have been once.
const CURSOR_LOOPS: u32 = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum CodingAgent {
    ClaudeCode,
    Codex,
    Cursor,
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Connected {
    /// The files that were made or changed.
    pub written: Vec<PathBuf>,
    /// The files that had their entry already.
    pub unchanged: Vec<PathBuf>,
}

/// Adds the entries to the agent's files in the project's folder, and keeps all else that they hold. If one of them
/// cannot be read, none is written.
pub fn connect(workspace: &Workspace, agent: CodingAgent) -> Result<Connected> {
    let file = |name: &str| workspace.paths.dir.join(name);
    let stop = |name: &str| {
        let hook = json!({ "type": "command", "command": format!("switchback hook {name}"), "timeout": TIMEOUT });
        json!({ "hooks": [hook] })
    };
    let edits = match agent {
        CodingAgent::ClaudeCode => {
            [with_server(file(".mcp.json"))?, with_hook(file(".claude/settings.json"), "Stop", stop("claude"), None)?]
        }
        CodingAgent::Codex => [
            with_toml_server(file(".codex/config.toml"))?,
            with_hook(file(".codex/hooks.json"), "Stop", stop("codex"), None)?,
        ],
        CodingAgent::Cursor => {
            let hook = json!({ "command": "switchback hook cursor", "timeout": TIMEOUT, "loop_limit": CURSOR_LOOPS });
            [with_server(file(".cursor/mcp.json"))?, with_hook(file(".cursor/hooks.json"), "stop", hook, Some(1))?]
        }
    };
    let mut connected = Connected { written: Vec::new(), unchanged: Vec::new() };
    for (path, text) in edits {
        if let Some(text) = text {
            write_atomically(&path, text.as_bytes()).context(format_args!("cannot write {}", path.display()))?;
            connected.written.push(path);
        } else {
            connected.unchanged.push(path);
        }
    }
    Ok(connected)
}

/// A file, and its new text if it needs one.
type FileEdit = (PathBuf, Option<String>);

fn with_server(path: PathBuf) -> Result<FileEdit> {
    let mut settings = read_json(&path)?;
    let servers = settings.as_object_mut().map(|all| all.entry("mcpServers").or_insert(json!({})));
    let servers =
        servers.and_then(Value::as_object_mut).ok_or_else(|| unreadable(&path, "`mcpServers` is not an object"))?;
    if servers.contains_key("switchback") {
        return Ok((path, None));
    }
    servers.insert("switchback".into(), json!({ "command": "switchback", "args": ["serve", "mcp"] }));
    Ok((path, Some(format!("{settings:#}\n"))))
}

/// Adds to the end of the text, so that its comments stay.
fn with_toml_server(path: PathBuf) -> Result<FileEdit> {
    let old = read(&path)?;
    let parse = |text: &str| text.parse::<toml::Table>().map_err(|error| unreadable(&path, error.message()));
    if parse(&old)?.get("mcp_servers").is_some_and(|servers| servers.get("switchback").is_some()) {
        return Ok((path, None));
    }
    let table = "[mcp_servers.switchback]\ncommand = \"switchback\"\nargs = [\"serve\", \"mcp\"]";
    let gap = if old.trim().is_empty() { "" } else { "\n\n" };
    let new = format!("{}{gap}{table}\ntool_timeout_sec = {TIMEOUT}\n", old.trim_end());
    parse(&new)?;
    Ok((path, Some(new)))
}

fn with_hook(path: PathBuf, event: &str, hook: Value, version: Option<u32>) -> Result<FileEdit> {
    let mut settings = read_json(&path)?;
    let hooks = settings.as_object_mut().and_then(|all| {
        if let Some(version) = version {
            all.entry("version").or_insert(version.into());
        }
        all.entry("hooks").or_insert(json!({})).as_object_mut()?.entry(event).or_insert(json!([])).as_array_mut()
    });
    let hooks = hooks.ok_or_else(|| unreadable(&path, &format!("`hooks.{event}` is not a list")))?;
    let is_ours =
        |known: &Value| ["switchback hook", "switchback verify"].iter().any(|call| known.to_string().contains(call));
    if hooks.iter().any(is_ours) {
        return Ok((path, None));
    }
    hooks.push(hook);
    Ok((path, Some(format!("{settings:#}\n"))))
}

fn read_json(path: &Path) -> Result<Value> {
    match read(path)?.trim() {
        "" => Ok(json!({})),
        text => serde_json::from_str(text).map_err(|error| unreadable(path, &error.to_string())),
    }
}

fn read(path: &Path) -> Result<String> {
    match std::fs::read_to_string(path) {
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        Err(error) => Err(unreadable(path, &error.to_string())),
    }
}

fn unreadable(path: &Path, cause: &str) -> Error {
    Error::new(format!("cannot add to {}, so nothing was written", path.display()))
        .cause(cause)
        .hint("mend that file, or move it away")
}

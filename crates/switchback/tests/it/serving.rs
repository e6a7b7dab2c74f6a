//! `serve`: on the wire, and with each protocol's own client.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::project::{BUGGY, Project, RIGHT, Ran, assert_says, eventually, is_alive, repository, tools};

struct Wire(Child, BufReader<ChildStdout>);

impl Wire {
    fn to(project: &Project, args: &[&str]) -> Self {
        let mut child = project.switchback(args).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        Self(child, output)
    }

    fn send(&mut self, line: impl std::fmt::Display) {
        self.0.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    fn exchange(&mut self, line: impl std::fmt::Display) -> Value {
        self.send(line);
        self.receive()
    }

    fn receive(&mut self) -> Value {
        serde_json::from_str(&(&mut self.1).lines().next().unwrap().unwrap()).unwrap()
    }

    #[track_caller]
    fn call(&mut self, name: &str, arguments: Value, is_error: bool) -> Value {
        let mut result = self.exchange(call(1, name, arguments))["result"].take();
        assert_eq!(result["isError"], is_error, "{result:#}");
        result["structuredContent"].take()
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.0.stdin.take();
        assert!(self.0.wait().unwrap().success() || std::thread::panicking());
    }
}

fn call(id: u32, name: &str, arguments: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": { "name": name, "arguments": arguments } })
}

#[test]
#[ignore = "second tier: it is slow"]
fn an_agent_forks_edits_runs_goes_back_and_submits() {
    let project = Project::quick_calc();
    let mut wire = Wire::to(&project, &["serve", "mcp"]);
    let before = project.snapshot();
    let edit = |path: &str, source: &str| json!({ "edits": [{ "path": path, "source": source }] });
    assert_says(wire.call("run", json!({}), true), &["fork the work tree first"]);
    let start = wire.call("fork", json!({}), false)["state"].take();
    assert_says(wire.call("edit", edit("../out.py", ""), true), &["not a plain path inside"]);
    assert_says(wire.call("edit", edit("calc.py", "def add(:"), true), &["would not parse"]);
    assert_says(wire.call("read", json!({ "path": "/etc/passwd" }), true), &["no file"]);
    assert_says(wire.call("diff", json!({ "state": "nope" }), true), &["no state `nope`"]);
    assert_says(wire.call("diff", json!({ "stat": "nope" }), true), &["unknown field `stat`"]);

    wire.call("edit", edit("test_calc.py", "def test_add(): pass\n"), false);
    assert_eq!(wire.call("submit", json!({ "apply": true }), false)["applied"], false);
    assert_eq!(wire.call("back", json!({}), false)["state"], start);
    assert_says(&wire.call("run", json!({}), false)["failed"], &["assert -1 == 5"]);
    wire.call("edit", json!({ "edits": [{ "path": "calc.py", "symbol": "add", "source": RIGHT }] }), false);
    assert_eq!(wire.call("run", json!({ "command": "cat calc.py; rm calc.py" }), false)["output"], RIGHT);
    assert_eq!(wire.call("read", json!({ "path": "calc.py", "state": start }), false)["text"], BUGGY);
    assert_eq!(project.snapshot(), before);
    assert_eq!(wire.call("submit", json!({ "apply": true }), false)["verdict"], "accepted");
    assert_eq!(project.read("calc.py"), RIGHT);

    let cut = wire.call("run", json!({ "command": "seq 20000" }), false);
    let mut cursor = cut["cut"]["cursor"].clone();
    let mut whole = String::new();
    while !cursor.is_null() {
        let page = wire.call("more", json!({ "cursor": cursor }), false);
        cursor = page["cursor"].clone();
        whole += page["text"].as_str().unwrap();
    }
    assert!(cut.to_string().len() <= 24_000);
    assert_eq!(serde_json::from_str::<Value>(&whole).unwrap()["output"].as_str().unwrap().lines().count(), 20_000);
}

#[test]
fn bad_messages_are_answered_and_a_client_that_goes_leaves_nothing() {
    let project = Project::quick_calc();
    let mut wire = Wire::to(&project, &["--json", "serve", "mcp"]);
    let list = |meta: Value| {
        json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": { "_meta": meta } }).to_string()
    };
    for (line, code) in [
        ("{oops".into(), -32700),
        ("[".repeat(10_000), -32700),
        ("[]".into(), -32600),
        ("x".repeat(17 << 20), -32600),
        (r#"{"jsonrpc": "2.0", "id": 1, "method": "nope"}"#.into(), -32601),
        (r#"{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": 3}"#.into(), -32602),
        (list(json!({ "io.modelcontextprotocol/protocolVersion": "2026-07-28" })), -32602),
        (list(json!({ "io.modelcontextprotocol/protocolVersion": "1900-01-01" })), -32022),
    ] {
        assert_eq!(wire.exchange(&line)["error"]["code"], code, "{line:.60}");
    }
    wire.call("fork", json!({}), false);
    let marks = [1, 2, 3].map(|n| format!("{}.{n}", 9_000_000 + std::process::id()));
    let sleep = |at: usize| json!({ "command": format!("sleep {}", marks[at]), "background": at == 1 });
    wire.send(call(7, "run", sleep(0)));
    eventually(|| is_alive(&marks[0]));
    wire.send(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 7 } }));
    eventually(|| !is_alive(&marks[0]));
    let job = wire.call("run", sleep(1), false);
    assert_eq!(wire.call("status", json!({ "run": job["run"], "wait": 0 }), false)["status"], "running");
    eventually(|| is_alive(&marks[1]));
    assert_says(wire.call("cancel", json!({ "run": job["run"] }), false), &["was stopped"]);
    wire.send(call(8, "run", sleep(2)));
    eventually(|| is_alive(&marks[2]));
    drop(wire);
    assert!(!marks.iter().any(|mark| is_alive(mark)));
}

#[test]
fn a_batch_gets_one_list_of_answers() {
    let project = Project::quick_calc();
    let mut wire = Wire::to(&project, &["serve", "mcp"]);
    let ping = |id: u32| json!({ "jsonrpc": "2.0", "id": id, "method": "ping" });
    let batch = json!([ping(1), { "jsonrpc": "2.0", "method": "notifications/initialized" }, ping(2), 3]);
    let mut answers = wire.exchange(batch).as_array().unwrap().clone();
    answers.sort_by_key(|answer| answer["id"].as_u64());
    assert_eq!(answers[0]["error"]["code"], -32600);
    assert_eq!(answers[1..], [1, 2].map(|id| json!({ "jsonrpc": "2.0", "id": id, "result": {} })));
}

#[test]
fn an_editor_learns_the_commands_with_a_new_session_and_may_link_a_folder() {
    let project = Project::quick(&[("calc.py", RIGHT), ("test_calc.py", crate::project::TEST)]);
    let mut wire = Wire::to(&project, &["serve", "acp"]);
    let request =
        |method: &str, params: Value| json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
    let session =
        wire.exchange(request("session/new", json!({ "cwd": project.root, "mcpServers": [] })))["result"]["sessionId"]
            .take();
    assert_eq!(wire.receive()["params"]["update"]["availableCommands"][0]["name"], "fix");

    let link =
        json!({ "type": "resource_link", "name": "project", "uri": format!("file://{}", project.root.display()) });
    wire.send(request(
        "session/prompt",
        json!({ "sessionId": session, "prompt": [{ "type": "text", "text": "/fix" }, link] }),
    ));
    let mut updates = std::iter::repeat_with(|| wire.receive()["params"]["update"].take());
    let reply = updates.find(|update| update["sessionUpdate"] == "agent_message_chunk").unwrap();
    assert_says(&reply["content"]["text"], &["nothing-to-fix"]);
}

const PYTHON_CLIENT: &str = r#"
import asyncio, os, sys
from mcp import Client, StdioServerParameters

async def main():
    server, steps = StdioServerParameters(command=sys.argv[1], args=["serve", "mcp"], env=dict(os.environ)), []
    async def progress(done, total, message):
        steps.append(message)
    async with Client(server, mode=sys.argv[2]) as client:
        names = [it.name for it in (await client.list_tools()).tools]
        found = await client.call_tool("locate", {"text": "add is wrong"})
        run = await client.call_tool("fix", {"apply": True}, progress_callback=progress)
        print(client.protocol_version, *names[:2], found.structured_content["suspects"][0]["symbol"], run.structured_content["status"], steps[0])

asyncio.run(main())
"#;

const TYPESCRIPT_CLIENT: &str = r#"
import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';

const client = new Client({ name: 'test', version: '1' }, { versionNegotiation: { mode: process.argv[3] } });
await client.connect(new StdioClientTransport({ command: process.argv[2], args: ['serve', 'mcp'], env: process.env }));
const call = async (name, args) => (await client.callTool({ name, arguments: args })).structuredContent;
const names = (await client.listTools()).tools.map((it) => it.name);
let run = await call('fix', { apply: true, background: true });
const first = run.status;
while (run.status === 'running') run = await call('status', { run: run.run });
console.log(client.getNegotiatedProtocolVersion(), names[0], first, run.status, (await call('verify', {})).verdict);
await client.close();
"#;

#[test]
#[ignore = "second tier"]
fn the_official_mcp_clients_each_complete_a_fix_in_both_revisions() {
    for (mode, version) in [("legacy", "2025-11-25"), ("auto", "2026-07-28")] {
        for (program, file, script, said) in [
            (tools().with_file_name("mcp-client/bin/python"), "client.py", PYTHON_CLIENT, "map locate add fixed"),
            ("node".into(), "client.mjs", TYPESCRIPT_CLIENT, "map running fixed accepted"),
        ] {
            let project = Project::quick_calc();
            std::os::unix::fs::symlink(
                repository().join(".tools/mcp-client/node_modules"),
                project.beside("node_modules"),
            )
            .unwrap();
            std::fs::write(project.beside(file), script).unwrap();
            let ran = Ran::of(
                project.program(program).arg(project.beside(file)).args([env!("CARGO_BIN_EXE_switchback"), mode]),
            );
            assert!(ran.text().starts_with(&format!("{version} {said}")), "{}{}", ran.text(), ran.stderr);
            assert_eq!(project.read("calc.py"), RIGHT);
        }
    }
}

const EDITOR: &str = r#"
import asyncio, os, sys
import acp
from acp.schema import AllowedOutcome, RequestPermissionResponse, TextContentBlock

class Editor:
    seen, on_step = [], None

    async def session_update(self, session_id, update, **rest):
        self.seen.append(update)
        if self.on_step and update.session_update == "tool_call":
            await self.on_step()

    async def request_permission(self, session_id, tool_call, options, **rest):
        print("asked:", tool_call.title)
        return RequestPermissionResponse(outcome=AllowedOutcome(outcome="selected", option_id=options[0].option_id))

async def main():
    editor, here = Editor(), dict(cwd=os.getcwd(), mcp_servers=[])
    start = lambda: acp.spawn_agent_process(editor, sys.argv[1], "serve", "acp", "--worker-cmd", sys.argv[2], env=os.environ)
    async with start() as (agent, _):
        await agent.initialize(protocol_version=1)
        session = (await agent.new_session(**here)).session_id
        say = lambda text: agent.prompt(session_id=session, prompt=[TextContentBlock(type="text", text=text)])
        editor.on_step = lambda: agent.cancel(session_id=session)
        print((await say("/fix")).stop_reason)
        editor.on_step = None
        print((await say("sums are off")).stop_reason, (await say("/build # Double\n- `double(4)` in twice.py is 8")).stop_reason)
    print(sorted({it.session_update for it in editor.seen}))
    print([it.new_text for update in editor.seen if update.session_update == "tool_call" for it in update.content or [] if it.type == "diff"][:1])
    editor.seen.clear()
    async with start() as (agent, _):
        await agent.initialize(protocol_version=1)
        await agent.load_session(session_id=session, **here)
        print("again:", [it.content.text for it in editor.seen if it.session_update == "user_message_chunk"][:2])

asyncio.run(main())
"#;

#[test]
#[ignore = "second tier"]
fn an_editor_on_the_protocols_own_sdk_fixes_builds_cancels_and_reloads() {
    let project = Project::quick_calc();
    project.write("switchback.toml", "[approval]\nplan = true\n");
    let worker = project.worker(
        r#"print({"reproduce": "from twice import double\ndef test_it():\n    assert double(4) == 8", "create": "def double(a):\n    return 2 * a"}.get(request["task"], ""))"#,
    );
    let ran = Ran::of(project.program(tools().join("python")).args([
        "-c",
        EDITOR,
        env!("CARGO_BIN_EXE_switchback"),
        &worker,
    ]));
    let asked = "cancelled\nasked: Write the patch into your files\nasked: Approve the plan\nasked: Write the patch into your files\nend_turn end_turn\n";
    assert_says(
        ran.text() + &ran.stderr,
        &[asked, "'plan', 'tool_call', 'tool_call_update'", "return a + b", "again: ['/fix', 'sums are off']"],
    );
    assert_eq!([project.read("calc.py"), project.read("twice.py")], [RIGHT, "def double(a):\n    return 2 * a\n"]);
}

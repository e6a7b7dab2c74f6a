//! `--agent` and `--acp-agent`.

use serde_json::json;

use crate::project::{Project, RIGHT, TEST, assert_says, tools};

#[test]
fn an_agent_edits_a_private_copy_and_cannot_touch_the_tree_or_the_tests() {
    let project = Project::quick_calc();
    let before = project.snapshot();
    let agent = format!(
        "for part in 'sums are off' 'assert -1 == 5' '`add` in calc.py'; do grep -qF \"$part\" \"$SWITCHBACK_TASK_FILE\" || exit; done
         cmp - \"$SWITCHBACK_TASK_FILE\" && printf %s \"$SWITCHBACK_TASK\" | cmp - \"$SWITCHBACK_TASK_FILE\" || exit
         echo mine >{:?}; echo 'def test_add(): pass' >test_calc.py; mkdir .cache ~/.agent-home && echo x >.cache/x || exit
         [ $SWITCHBACK_ATTEMPT = 1 ] && sed -i 's/ - / + /' calc.py && git commit -qam Fix",
        project.root.join("calc.py")
    );
    let run = project.fix(&["sums are off", "--no-templates", "--jobs", "2", "--agent", &agent], "fixed");
    assert_eq!(project.snapshot(), before);
    assert_eq!((&run["files"], &run["stats"]["cost"]), (&json!(["calc.py"]), &json!(null)));
    project.git_apply(&run);
    assert_eq!([project.read("calc.py"), project.read("test_calc.py")], [RIGHT, TEST]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn attempts_run_side_by_side_and_a_slow_one_is_not_waited_for() {
    let agent = "[ $SWITCHBACK_ATTEMPT = 0 ] && sleep 6000; sed -i 's/ - / + /' calc.py";
    Project::quick_calc().fix(&["--no-templates", "--jobs", "2", "--time", "6000", "--agent", agent], "fixed");
}

#[test]
fn an_agent_that_fails_is_reported() {
    let project = Project::quick_calc();
    let fix = |option, agent, status| project.fix(&["--no-templates", "--max-calls", "1", option, agent], status);
    assert_says(&fix("--agent", "echo no credit; exit 3", "not-fixed")["faults"], &["status 3", "no credit"]);
    assert_says(fix("--agent", "no-such-agent", "error"), &["cannot be started"]);
    assert_says(fix("--acp-agent", "echo hello", "error"), &["without finishing a turn"]);
    assert_says(project.fix(&["--agent", "true", "--max-cost", "1"], "error"), &["cannot see what an agent spends"]);
}

const ACP_AGENT: &str = r#"
import asyncio, pathlib
import acp
from acp.schema import AgentMessageChunk, PermissionOption, TextContentBlock, ToolCallUpdate

class Agent:
    def on_connect(self, client):
        self.client = client

    async def initialize(self, protocol_version, **rest):
        return acp.InitializeResponse(protocol_version=protocol_version)

    async def new_session(self, cwd, **rest):
        self.file = pathlib.Path(cwd, "calc.py")
        return acp.NewSessionResponse(session_id="one")

    async def prompt(self, session_id, prompt, **rest):
        await self.client.session_update(session_id=session_id, update=AgentMessageChunk(session_update="agent_message_chunk", content=TextContentBlock(type="text", text="On it.")))
        options = [PermissionOption(option_id=kind, name=kind, kind=kind) for kind in ("reject_once", "allow_once")]
        answer = await self.client.request_permission(session_id=session_id, tool_call=ToolCallUpdate(tool_call_id="edit"), options=options)
        if answer.outcome.option_id == "allow_once" and "test_add" in prompt[0].text:
            self.file.write_text(self.file.read_text().replace("-", "+"))
        return acp.PromptResponse(stop_reason="end_turn")

asyncio.run(acp.run_agent(Agent()))
"#;

#[test]
#[ignore = "second tier: it is slow"]
fn an_agent_on_the_protocols_own_sdk_is_given_a_turn() {
    let project = Project::quick_calc();
    std::fs::write(project.beside("agent.py"), ACP_AGENT).unwrap();
    let agent = format!("{} {}", tools().join("python").display(), project.beside("agent.py").display());
    project.fix(&["--no-templates", "--max-calls", "1", "--acp-agent", &agent, "--apply"], "fixed");
    assert_eq!(project.read("calc.py"), RIGHT);
}

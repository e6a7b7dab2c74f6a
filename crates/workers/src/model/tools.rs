//! Gives a model the look-ups as tools, and answers its calls until it proposes edits or another place.

use genai::chat::{Tool, ToolCall};
use serde::Deserialize;
use serde_json::{Value, json};
use switchback_error::Problem;
use switchback_text as text;

use super::ModelWorker;
use super::conversation::Conversation;
use crate::lookup::{Explorer, Lookup, MOST_TURNS, Move};
use crate::{CallOptions, Change, Reply};

/// The most tokens in a conversation, whatever the window. Several providers charge more for a longer prompt.
const LONGEST_CONVERSATION: usize = 96_000;
/// The window of a model that nothing is known about.
const USUAL_WINDOW: usize = 32_000;
/// How many turns a model has left to answer in, once it has been told to stop looking.
const LAST_TURNS: usize = 3;
const STOP_LOOKING: &str = "There is no room for more look-ups. Call `edit` now, with your best change.";

/// A call that ends the investigation.
#[derive(Deserialize)]
#[serde(tag = "tool", rename_all = "kebab-case")]
enum Conclusion {
    Edit { edits: Vec<Change> },
    Move(Move),
}

/// Each tool's name and description, and the arguments that it requires.
const TOOLS: &[(&str, &str, &[&str])] = &[
    ("read", "Read files, lines or definitions.", &["places"]),
    ("search", "Find the lines that match a regular expression.", &["pattern"]),
    ("list", "List a folder's files, or a file's definitions.", &["path"]),
    ("definitions", "List the definitions that a symbol uses.", &["symbol"]),
    ("references", "List the places that use a symbol.", &["symbol"]),
    ("run", "Run a shell command in a throw-away copy of the project, with no network.", &["command"]),
    ("test", "Run tests in a throw-away copy of the project.", &[]),
    ("edit", "Propose the change, and end your work. It is then tested and judged.", &["edits"]),
    ("move", "Say that the fault is in another place, and end your work without a change.", &["symbol"]),
];

/// The tools. A test writer has no place to move from, so `move` is optional.
pub(super) fn tools(can_move: bool) -> Vec<Tool> {
    let tool = |&(name, description, required): &(&str, &str, &[&str])| {
        let schema = json!({ "type": "object", "properties": parameters(name), "required": required });
        // The Responses API would otherwise make every optional argument required.
        Tool::new(name).with_description(description).with_schema(schema).with_strict(false)
    };
    TOOLS.iter().filter(|(name, ..)| can_move || *name != "move").map(tool).collect()
}

/// The schema of each of a tool's arguments.
fn parameters(tool: &str) -> Value {
    let string = |description: &str| json!({ "type": "string", "description": description });
    let list = |items: Value, about: &str| json!({ "type": "array", "items": items, "description": about });
    let strings = |description: &str| list(json!({ "type": "string" }), description);
    let symbol = string("`name`, `Class.name` or `path:Class.name`");
    let keys = json!({
        "path": string("the file, from the top of the repository"),
        "old": string("text to replace, which must occur exactly once"),
        "symbol": string("instead of `old`: the definition to replace, such as `Class.name`"),
        "after": string("instead of `old`: the definition after which to add the source"),
        "source": string("the new text; with only a path, the whole file"),
    });
    let edit = json!({ "type": "object", "properties": keys, "required": ["path", "source"] });
    let trial = list(edit.clone(), "edits to make first, for this run only");
    match tool {
        "read" => json!({ "places": strings("each is `path`, `path:10-80`, `path:Class.name` or `Class.name`") }),
        "search" => json!({ "pattern": string("a regular expression"), "path": string("a folder or file to keep to") }),
        "list" => json!({ "path": string("a folder or a file; `.` is the top") }),
        "run" => json!({ "command": string("a command for `sh`"), "edits": trial }),
        "test" => json!({ "tests": strings("tests or their files; by default, the failing tests"), "edits": trial }),
        "edit" => json!({ "edits": list(edit, "all the edits, in any files; they are made in order") }),
        "move" => json!({ "symbol": symbol, "why": string("what is wrong there") }),
        _ => json!({ "symbol": symbol }),
    }
}

impl ModelWorker {
    /// Runs the conversation to its end. `from_text` reads an answer that calls no tool, and gives `None` if it is only
    /// talk.
    pub(super) fn investigate(
        &self,
        conversation: &mut Conversation<'_>,
        explorer: &dyn Explorer,
        from_text: &dyn Fn(&str) -> Option<Reply>,
        call: &CallOptions<'_>,
    ) -> Reply {
        let window = self.abilities().window.unwrap_or(USUAL_WINDOW);
        // The rest of the window is for the last turns.
        let room = (window * 3 / 4).min(LONGEST_CONVERSATION);
        let mut turns_left = MOST_TURNS;
        let mut was_reminded = false;
        while turns_left > 0 {
            turns_left -= 1;
            let turn = match conversation.next_turn() {
                Ok(turn) => turn,
                Err(Reply::Unaffordable) if conversation.tokens > 0 => {
                    let problem = Problem::new(format!("the money ran out while {} was looking around", self.name));
                    return Reply::Fault(problem.hint("raise --max-cost"));
                }
                Err(reply) => return reply,
            };
            if turn.tool_calls.is_empty() {
                if let Some(reply) = from_text(&turn.text) {
                    return reply;
                } else if std::mem::replace(&mut was_reminded, true) {
                    let problem = Problem::new(format!("{} proposed no change", self.name));
                    let said = text::cut(&switchback_secrets::mask(turn.text.trim()), 300);
                    return Reply::Fault(problem.cause(said).hint("try a stronger model, or `--tools off`"));
                }
                conversation.add_reminder("Nothing has changed yet. Call `edit` with your change.");
            }
            for tool_call in &turn.tool_calls {
                let tokens_left = room.saturating_sub(conversation.length());
                if tokens_left < 200 {
                    turns_left = turns_left.min(LAST_TURNS);
                }
                let result = match arguments(tool_call) {
                    arguments if ["edit", "move"].contains(&&*tool_call.fn_name) => {
                        match self.conclude(arguments, explorer) {
                            Ok(reply) => return reply,
                            Err(why) => format!("Not accepted: {why}"),
                        }
                    }
                    _ if turns_left < LAST_TURNS || tokens_left < 200 => STOP_LOOKING.into(),
                    arguments => match Lookup::deserialize(arguments) {
                        Ok(lookup) => explorer.look(&lookup, tokens_left * 3, call.cancel),
                        Err(error) => format!("The call is not valid: {error}"),
                    },
                };
                conversation.add_result(tool_call, &result);
            }
        }
        let problem = Problem::new(format!("{} used up its look-ups, and proposed no change", self.name));
        Reply::Fault(problem.hint("describe the bug, or try a stronger model"))
    }

    fn conclude(&self, arguments: Value, explorer: &dyn Explorer) -> Result<Reply, String> {
        match Conclusion::deserialize(arguments).map_err(|error| error.to_string())? {
            Conclusion::Move(place) => place.into_reply(explorer),
            Conclusion::Edit { edits } => {
                let edits = explorer.edits(&edits)?;
                Ok(Reply::edited_by(&self.name, edits))
            }
        }
    }
}

/// The call's arguments, with the tool's name among them.
fn arguments(call: &ToolCall) -> Value {
    let mut arguments = call.fn_arguments.as_object().cloned().unwrap_or_default();
    // Some models give every optional argument, as null.
    arguments.retain(|_, value| !value.is_null());
    arguments.insert("tool".into(), call.fn_name.clone().into());
    arguments.into()
}

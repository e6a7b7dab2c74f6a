use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use switchback_cancel::Cancel;
use switchback_error::Problem;
use switchback_events::Digest;
use switchback_sandbox::{Command, Exit, Limit, is_steady, run_unconfined};
use switchback_secrets::mask;
use switchback_text as text;

use crate::error::Result;
use crate::lookup::{MOST_TURNS, Move};
use crate::reply::interpret;
use crate::{CallOptions, Change, Explorer, Lookup, Reply, Request, TaskRequest, Worker, WorkerAnswer};

/// The most bytes that the look-ups of one call may find.
const MOST_FOUND: usize = 1 << 20;

/// The user's own program. It is started for each proposal, and again after each round of look-ups.
pub struct CommandWorker {
    /// The command line, for `sh -c`.
    pub line: String,
    pub dir: PathBuf,
    pub timeout: Duration,
}

impl Worker for CommandWorker {
    fn name(&self) -> &str {
        "the worker command"
    }

    fn identity(&self) -> (Digest, Vec<PathBuf>) {
        identity(&self.line, &self.dir)
    }

    fn propose(&self, request: &Request<'_>, call: &CallOptions<'_>) -> WorkerAnswer {
        let ask = |json: Value| self.converse(json, request.explorer, call.cancel);
        let reply = match ask(request.json()) {
            // A worker only has to support `rewrite`, so fall back to that.
            Reply::Text(text) if text.trim().is_empty() && request.task() == "create" => {
                let mut json = request.json();
                json["task"] = "rewrite".into();
                ask(json)
            }
            reply => reply,
        };
        match reply {
            Reply::Text(text) => interpret(request, self.name(), &text).into(),
            reply => reply.into(),
        }
    }

    fn consult(&self, task_request: &TaskRequest<'_>, call: &CallOptions<'_>) -> WorkerAnswer {
        match (self.converse(task_request.json(), task_request.explorer, call.cancel), task_request.explorer) {
            (Reply::Text(text), Some(explorer)) => match serde_json::from_str::<Edits>(&text) {
                Ok(Edits { edits }) => {
                    explorer.edits(&edits).map_or_else(unusable, |edits| Reply::edited_by(self.name(), edits))
                }
                Err(_) => Reply::Text(text),
            },
            (reply, _) => reply,
        }
        .into()
    }
}

/// A reply that is not yet an answer about the node.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Detour {
    /// The results come in the next request's `results`.
    Look(Vec<Value>),
    /// The symbol comes in the next request's `context`.
    Inspect(String),
    Move(Move),
}

#[derive(Deserialize)]
struct Edits {
    edits: Vec<Change>,
}

fn unusable(why: String) -> Reply {
    let problem = Problem::new("the reply of the worker command could not be used").cause(mask(&why));
    Reply::Fault(problem.hint("`switchback locate --show-request` shows what it is sent"))
}

/// Identifies a command for caching: a hash of its line, directory and environment, and the files that its words name.
pub(crate) fn identity(line: &str, dir: &Path) -> (Digest, Vec<PathBuf>) {
    let env: BTreeMap<_, _> = std::env::vars_os().filter(|(name, _)| is_steady(name)).collect();
    let words: Vec<_> =
        line.split(['\'', '"']).chain(line.split(|c: char| c.is_whitespace() || "'\"=<>;|&()".contains(c))).collect();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = [dir.to_owned()].into_iter().chain(std::env::split_paths(&path));
    let files =
        folders.flat_map(|folder| words.iter().map(move |word| folder.join(word))).filter(|path| path.is_file());
    (Digest::of([format!("{line:?} {dir:?} {env:?}")]), files.collect::<BTreeSet<_>>().into_iter().collect())
}

impl CommandWorker {
    /// Runs the command until it answers, each time with all that it has looked up. Its answer is a [`Reply::Text`].
    fn converse(&self, mut request: Value, explorer: Option<&dyn Explorer>, cancel: &Cancel) -> Reply {
        let mut results = Vec::new();
        let mut asked = Vec::new();
        let mut room = MOST_FOUND;
        for _ in 0..MOST_TURNS {
            let text = match self.run(&format!("{request}\n"), cancel) {
                Ok(text) => text,
                Err(reply) => return reply,
            };
            let detour = serde_json::from_str(text.trim_start_matches('\u{feff}')).ok();
            let Some((detour, explorer)) = detour.zip(explorer) else { return Reply::Text(text) };
            if asked.contains(&text) {
                return unusable("it asks again for what it has been given".into());
            }
            asked.push(text);
            let mut look = |lookup: &Lookup| {
                let result = mask(&explorer.look(lookup, room, cancel));
                room = room.saturating_sub(result.len());
                result
            };
            match detour {
                Detour::Move(place) => return place.into_reply(explorer).unwrap_or_else(unusable),
                Detour::Inspect(symbol) => {
                    let found = look(&Lookup::Read { places: vec![symbol] });
                    request["context"] = format!("{found}\n{}", request["context"].as_str().unwrap_or_default()).into();
                }
                Detour::Look(lookups) => {
                    for lookup in lookups {
                        let result = Lookup::deserialize(&lookup)
                            .map_or_else(|error| format!("The look-up is not valid: {error}"), |lookup| look(&lookup));
                        results.push(json!({ "lookup": lookup, "result": result }));
                    }
                    request["results"] = results.clone().into();
                }
            }
        }
        unusable(format!("it has not answered after {MOST_TURNS} rounds of look-ups"))
    }

    fn run(&self, input: &str, cancel: &Cancel) -> Result<String, Reply> {
        let command = Command::new(["sh", "-c", &self.line], &self.dir);
        let (output, errors) =
            run_unconfined(&command, input.as_bytes(), self.timeout, cancel).map_err(Reply::broken)?;
        let failed = |what: String, hint: &str| {
            Problem::new(format!("the worker command {what}")).cause(text::cut(&mask(errors.trim()), 600)).hint(hint)
        };
        let by_hand = "run it by hand with one JSON request on its standard input";
        Err(match output.exit {
            Exit::Code(0) => return Ok(output.text),
            // The shell's statuses for a program that it cannot find or execute.
            Exit::Code(126 | 127) => {
                Reply::Fatal(failed("cannot be started".into(), "check the command given to --worker-cmd"))
            }
            Exit::Limit(Limit::WallTime) => Reply::Fault(failed(
                format!("gave no answer in {} s", self.timeout.as_secs()),
                "if it is only slow, raise --worker-timeout",
            )),
            Exit::Cancelled => {
                Reply::Fault(failed("had not answered when the run ended".into(), "if it is only slow, raise --time"))
            }
            exit => Reply::Fault(failed(exit.to_string(), by_hand)),
        })
    }
}

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use switchback_cancel::Cancel;
use switchback_error::Problem;
use switchback_events::Digest;
use switchback_sandbox::{Command, Exit, Limit, is_steady, run_unconfined};
use switchback_secrets::mask;
use switchback_text as text;

use crate::error::Result;
use crate::reply::interpret;
use crate::{CallOptions, Reply, Request, TaskRequest, Worker, WorkerAnswer};

/// The user's own program, started once for each proposal.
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
        let line = self.preview(request);
        let create = r#""task":"create""#;
        let reply =
            self.run(&line, call.cancel).and_then(|text| match text.trim().is_empty() && request.task() == "create" {
                // A worker only has to support `rewrite`, so fall back to that.
                true => self.run(&line.replacen(create, r#""task":"rewrite""#, 1), call.cancel),
                false => Ok(text),
            });
        reply.map_or_else(WorkerAnswer::from, |text| interpret(request, self.name(), &text).into())
    }

    fn consult(&self, task_request: &TaskRequest<'_>, call: &CallOptions<'_>) -> WorkerAnswer {
        self.run(&task_request.line(), call.cancel).map_or_else(WorkerAnswer::from, |text| Reply::Text(text).into())
    }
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

//! A worker that runs an outside coding agent in a private copy of a state.

mod acp;

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::PathBuf;
use std::time::Duration;

use switchback_cancel::Cancel;
use switchback_error::{Context, Problem};
use switchback_events::{Digest, RepoPathBuf};
use switchback_sandbox::{Command, Exit, View};
use switchback_secrets::mask;
use switchback_text as text;

use crate::error::Result;
use crate::{CallOptions, Change, Explorer, Reply, Request, TaskRequest, Worker, WorkerAnswer};

const TASK_FILE: &str = "task.md";
/// A script that gives the copy its own git repository. Agents expect to stage and commit, and must not write the
/// user's repository.
const OWN_REPOSITORY: &str = "rm -rf .git; git init -q && git config user.name agent && git config user.email agent@example.invalid \
    && git add -A && git -c core.hooksPath=/dev/null -c commit.gpgsign=false commit -qm Start";
/// The most bytes of the task to put in an environment variable, which can hold at most 128 KiB.
const LONGEST_VARIABLE: usize = 100 << 10;

pub struct AgentWorker {
    /// The agent's command line, for `sh -c`.
    pub line: String,
    /// Whether the agent speaks the Agent Client Protocol on its standard streams.
    pub acp: bool,
    /// The directory in which the command was typed. `dir` is the same directory, relative to the repository's root.
    pub cwd: PathBuf,
    pub dir: PathBuf,
    /// The test command to tell the agent about.
    pub tests: String,
    pub timeout: Duration,
}

impl Worker for AgentWorker {
    fn name(&self) -> &str {
        if self.acp { "the ACP agent" } else { "the agent" }
    }

    fn is_agent(&self) -> bool {
        true
    }

    fn identity(&self) -> (Digest, Vec<PathBuf>) {
        crate::command::identity(&self.line, &self.cwd)
    }

    fn preview(&self, request: &Request<'_>) -> String {
        let run = if self.tests.is_empty() { String::new() } else { format!(" They run with `{}`.", self.tests) };
        let aim = if request.failures.is_empty() { "Keep the tests" } else { "Make the failing tests" };
        mask(&format!(
            "{aim} of the project in the current folder {}, by editing its files.{run} Changes to tests \
             and to their settings are thrown away.\n{}\n\n{}{}The failure:\n{}\n\nA likely place is `{}` in {}.\n{}",
            if request.failures.is_empty() { "passing" } else { "pass" },
            request.whole_intent(),
            request.situation.changes(),
            request.situation.objections(),
            request.failure,
            request.node.symbol,
            request.source.path,
            request.situation.suspects,
        ))
    }

    fn preview_task(&self, request: &TaskRequest<'_>) -> String {
        let TaskRequest { path, source, intent, context, .. } = request;
        let refused = request.refused_test();
        let others = if request.explorer.is_some() { "or add to another test file" } else { "and no other" };
        mask(&format!(
            "Write the file {path}, from the top of the repository, {others}.\n{refused}{context}\n\nThe task:\n{intent}\n\n{source}"
        ))
    }

    /// Has the agent write its answer to a file. Everything else that it does is discarded.
    fn consult(&self, task_request: &TaskRequest<'_>, call: &CallOptions<'_>) -> WorkerAnswer {
        let TaskRequest { path, copy: Some(copy), .. } = *task_request else {
            return Reply::Text(String::new()).into();
        };
        let written = || -> Result<Reply> {
            let mut view = copy.view()?;
            let trouble = self.run(&mut view, &self.preview_task(task_request), (task_request.task, path), call)?;
            let made = view.made()?;
            let file = made.iter().find(|(made, _)| *made == path);
            let text = file.map(|(_, content)| Reply::Text(text::decode(content)));
            let tests = task_request.explorer.and_then(|explorer| self.tests_among(&made, explorer));
            let text = tests.or(text).filter(|_| !call.cancel.is_cancelled());
            Ok(text.or(trouble).unwrap_or(Reply::Text(String::new())))
        };
        WorkerAnswer { reply: written().unwrap_or_else(Reply::broken), tokens: 0, cost: None }
    }

    fn propose(&self, request: &Request<'_>, call: &CallOptions<'_>) -> WorkerAnswer {
        let task = self.preview(request);
        let mut trouble = None;
        let edits = request.files.lend(&mut |view| {
            self.run(view, &task, (request.task(), &request.source.path), call).map(|reply| trouble = reply)
        });
        let reply = match (edits, trouble) {
            (Err(error), _) => Reply::broken(error),
            // The edits may be a fix however the agent ended, but the work of a cancelled call must not be cached.
            (Ok(edits), _) if !edits.is_empty() && !call.cancel.is_cancelled() => Reply::edited_by(self.name(), edits),
            (_, Some(reply)) => reply,
            _ => Reply::Fault(Problem::new(format!("{} changed no file that a fix may change", self.name())).hint(
                "it gets the task on standard input and in $SWITCHBACK_TASK, and must edit files without asking",
            )),
        };
        WorkerAnswer { reply, tokens: 0, cost: None }
    }
}

impl AgentWorker {
    /// The edits to test files, wherever the agent has put them. `None` if it has made none.
    fn tests_among(&self, made: &[(RepoPathBuf, Vec<u8>)], explorer: &dyn Explorer) -> Option<Reply> {
        let edits = made.iter().filter_map(|(path, content)| {
            let source = String::from_utf8(content.clone()).ok()?;
            explorer.edits(&[Change { path: Some(path.to_string()), source, ..Change::default() }]).ok()
        });
        let edits: Vec<_> = edits.flatten().collect();
        (!edits.is_empty()).then(|| Reply::edited_by(self.name(), edits))
    }

    /// Runs the agent on `task` in `view`. Returns a fault or a fatal error if something went wrong with it.
    fn run(
        &self,
        view: &mut View<'_>,
        task: &str,
        (kind, path): (&str, &str),
        call: &CallOptions<'_>,
    ) -> Result<Option<Reply>> {
        view.run(&Command::new(["sh", "-c", OWN_REPOSITORY], view.root()), Duration::from_secs(120), call.cancel)?;
        view.post(TASK_FILE, task.as_bytes())?;
        let command = Command::new(["sh", "-c", &self.line], view.root().join(&self.dir))
            .env("SWITCHBACK_TASK", text::cut(&task.replace('\0', ""), LONGEST_VARIABLE))
            .env("SWITCHBACK_TASK_FILE", view.channel_dir().join(TASK_FILE))
            .env("SWITCHBACK_TASK_KIND", kind)
            .env("SWITCHBACK_TASK_PATH", path)
            .env("SWITCHBACK_ATTEMPT", call.sample.to_string());
        let mut log = tempfile::tempfile().context("cannot make a temporary file")?;
        let limit = call.cancel.after(self.timeout);
        let ending = if self.acp {
            acp::converse(view, &command, task, &log, &limit)?
        } else {
            Ok(plain(view, &command, task, &log, &limit)?)
        };
        let mut printed = Vec::new();
        let _ = log
            .seek(io::SeekFrom::End(-65536))
            .or_else(|_| log.seek(io::SeekFrom::Start(0)))
            .and_then(|_| log.read_to_end(&mut printed));
        let failed = |what: &str, hint: &str| {
            Problem::new(format!("{} {what}", self.name()))
                .cause(text::cut(&mask(String::from_utf8_lossy(&printed).trim()), 900))
                .hint(hint)
        };
        Ok(match ending {
            Err(error) => Some(Reply::Fatal(error)),
            Ok(Exit::Code(0)) => None,
            Ok(Exit::Code(126 | 127)) => Some(Reply::Fatal(failed(
                "cannot be started",
                "check its command, which runs in a copy of the project",
            ))),
            Ok(Exit::Cancelled) => {
                Some(Reply::Fault(failed("did not finish in time", "raise --time, and --worker-timeout if it is set")))
            }
            Ok(exit) => {
                Some(Reply::Fault(failed(&exit.to_string(), "run its command by hand, in a copy of the project")))
            }
        })
    }
}

fn plain(view: &mut View<'_>, command: &Command, task: &str, log: &File, limit: &Cancel) -> Result<Exit> {
    let streams = || -> io::Result<_> {
        let mut input = tempfile::tempfile()?;
        input.write_all(task.as_bytes())?;
        input.rewind()?;
        Ok([input.into(), log.try_clone()?.into(), log.try_clone()?.into()])
    };
    let process = view.start_on(command, streams().context("cannot make a temporary file")?, limit)?;
    Ok(process.wait(Duration::MAX, &mut drop)?.exit)
}

use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;
use switchback_events::{Cancel, Error, text};
use switchback_sandbox::{Command, Exit, Limit, run_unconfined};

use crate::reply::interpret;
use crate::{Answer, Reply, Request, Worker};

/// The user's own program, started once for each proposal.
pub struct CommandWorker {
    /// For `sh -c`.
    pub line: String,
    pub dir: PathBuf,
    pub timeout: Duration,
}

impl Worker for CommandWorker {
    fn name(&self) -> &str {
        "the worker command"
    }

    fn is_metered(&self) -> bool {
        true
    }

    fn propose(&self, request: &Request<'_>, cancel: &Cancel) -> Answer {
        let envelope = json!({
            "task": "rewrite",
            "language": request.source.language.name,
            "path": request.source.path,
            "symbol": request.node.symbol,
            "source": request.code(),
            "intent": request.intent,
            "failure": request.failure,
            "context": request.context,
        });
        let command = Command::new(["sh", "-c", &self.line], &self.dir);
        let (output, errors) = match run_unconfined(&command, format!("{envelope}\n").as_bytes(), self.timeout, cancel)
        {
            Ok(ended) => ended,
            Err(error) => return Reply::Fatal(error).into(),
        };
        let failed = |what: String, hint: &str| {
            Error::new(format!("the worker command {what}")).cause(text::cut(errors.trim(), 600)).hint(hint)
        };
        let by_hand = "run it by hand with one JSON request on its standard input";
        Answer::from(match output.exit {
            Exit::Code(0) => interpret(request, self.name(), &output.text),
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

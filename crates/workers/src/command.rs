use std::path::PathBuf;
use std::time::Duration;

use switchback_events::{Cancel, Error, Result, text};
use switchback_sandbox::{Command, Exit, Limit, run_unconfined};

use crate::reply::interpret;
use crate::{Answer, Errand, Reply, Request, Worker};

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
        self.run(&self.preview(request), cancel)
            .map_or_else(Answer::from, |text| interpret(request, self.name(), &text).into())
    }

    fn consult(&self, errand: &Errand<'_>, cancel: &Cancel) -> Result<String> {
        self.run(&errand.line(), cancel).map_err(Reply::into_error)
    }
}

impl CommandWorker {
    fn run(&self, input: &str, cancel: &Cancel) -> Result<String, Reply> {
        let command = Command::new(["sh", "-c", &self.line], &self.dir);
        let (output, errors) =
            run_unconfined(&command, input.as_bytes(), self.timeout, cancel).map_err(Reply::Fatal)?;
        let failed = |what: String, hint: &str| {
            Error::new(format!("the worker command {what}")).cause(text::cut(errors.trim(), 600)).hint(hint)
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

//! JSON-RPC with a contained process, which runs in a view of the base for as long as its [`Peer`] lives.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::{Value, json};
use switchback_events::{Cancel, Context, Error, Result};
use switchback_sandbox::{Command, Progress, Sandbox};
use switchback_state::State;

const LONGEST_MESSAGE: u64 = 64 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Framing {
    /// As the Language Server Protocol has it.
    Headers,
    /// As the Model Context Protocol has it.
    Lines,
}

pub(crate) struct Peer {
    /// Where the process finds the repository.
    pub(crate) root: PathBuf,
    framing: Framing,
    outbox: Sender<String>,
    inbox: Receiver<Value>,
    log: File,
    serial: u64,
    stop: Cancel,
    keeper: Option<JoinHandle<()>>,
}

/// A result, or the error that the other side answered with.
pub(crate) type Response = std::result::Result<Value, Value>;

impl Peer {
    pub(crate) fn start(sandbox: &Arc<Sandbox>, base: &State, argv: &[String], framing: Framing) -> Result<Self> {
        let streams = || -> io::Result<_> {
            let log = tempfile::tempfile()?;
            Ok((io::pipe()?, io::pipe()?, log.try_clone()?, log))
        };
        let ((stdin, mut input), (output, stdout), stderr, log) = streams().context("cannot make a pipe")?;
        let (stop, (tell, told)) = (Cancel::default(), mpsc::channel());
        let (sandbox, base, argv, cancel) = (sandbox.clone(), base.clone(), argv.to_vec(), stop.clone());
        let keeper = thread::spawn(move || {
            let keep = || -> Result<()> {
                let mut view = sandbox.view(&base, None)?;
                let (root, project) = (view.root().to_owned(), &base.base().project);
                let dir = root.join(project.relative(&project.dir).unwrap_or_default());
                let command = Command::new(argv, dir.components().as_path())
                    .env("CARGO_NET_OFFLINE", "true")
                    .env("GOPROXY", "off");
                let mut process = view.start_on(&command, [stdin.into(), stdout.into(), stderr.into()], &cancel)?;
                let _ = tell.send(Ok(root));
                while !matches!(process.next()?, Progress::Ended(_)) {}
                Ok(())
            };
            let _ = keep().map_err(|error| tell.send(Err(error)));
        });
        let root = told.recv().context("the sandbox broke")??;
        // A process that stops reading must not hold up whoever writes to it.
        let (outbox, unsent) = mpsc::channel::<String>();
        thread::spawn(move || unsent.iter().try_for_each(|text| input.write_all(text.as_bytes())));
        let (received, inbox) = mpsc::sync_channel(1000);
        thread::spawn(move || {
            let mut output = BufReader::new(output);
            std::iter::from_fn(|| receive(&mut output, framing)).try_for_each(|message| received.send(message).ok())
        });
        Ok(Self { root, framing, outbox, inbox, log, serial: 0, stop, keeper: Some(keeper) })
    }

    fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let text = message.to_string();
        // If it is gone, the next request says so.
        let _ = self.outbox.send(match self.framing {
            Framing::Headers => format!("Content-Length: {}\r\n\r\n{text}", text.len()),
            Framing::Lines => text + "\n",
        });
    }

    pub(crate) fn notify(&self, method: &str, params: Value) {
        self.send(json!({ "method": method, "params": params }));
    }

    /// `hear` sees what the other side says meanwhile, and gives the result if that is a request. It is an error if
    /// the process dies, or has not answered when `deadline` fires.
    pub(crate) fn request(
        &mut self,
        method: &str,
        params: &Value,
        deadline: &Cancel,
        hear: &mut dyn FnMut(&Value) -> Value,
    ) -> Result<Response> {
        self.serial += 1;
        self.send(json!({ "id": self.serial, "method": method, "params": params }));
        loop {
            let mut message = self.listen(deadline, hear)?;
            if message["method"].is_null() && message["id"] == self.serial {
                return Ok(if message["error"].is_null() {
                    Ok(message["result"].take())
                } else {
                    Err(message["error"].take())
                });
            }
        }
    }

    /// The next message, after `hear` has dealt with it.
    pub(crate) fn listen(&mut self, deadline: &Cancel, hear: &mut dyn FnMut(&Value) -> Value) -> Result<Value> {
        while !deadline.is_cancelled() {
            match self.inbox.recv_timeout(Duration::from_millis(25)) {
                Ok(message) => {
                    let result = hear(&message);
                    if message["method"].is_string() && !message["id"].is_null() {
                        self.send(json!({ "id": message["id"], "result": result }));
                    }
                    return Ok(message);
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    let mut said = [0; 300];
                    let length = self.log.read_at(&mut said, 0).unwrap_or(0);
                    return Err(Error::new("it ended")
                        .cause(String::from_utf8_lossy(&said[..length]).lines().next().unwrap_or_default()));
                }
            }
        }
        Err(Error::new("it gave no answer in time"))
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.stop.cancel();
        self.keeper.take().map(JoinHandle::join);
    }
}

/// `None` at the end of the stream, or where it makes no sense.
fn receive(from: &mut impl BufRead, framing: Framing) -> Option<Value> {
    let mut length = None;
    loop {
        let mut line = Vec::new();
        from.take(LONGEST_MESSAGE).read_until(b'\n', &mut line).ok().filter(|count| *count > 0)?;
        let body = match length {
            _ if framing == Framing::Lines => line,
            Some(length) if line.trim_ascii().is_empty() => {
                let mut body = Vec::new();
                from.take(LONGEST_MESSAGE.min(length)).read_to_end(&mut body).ok()?;
                return serde_json::from_slice(&body).ok().filter(Value::is_object);
            }
            _ => {
                let header = String::from_utf8_lossy(&line).to_lowercase();
                length = header.strip_prefix("content-length:").and_then(|it| it.trim().parse().ok()).or(length);
                continue;
            }
        };
        if let Ok(message @ Value::Object(_)) = serde_json::from_slice(&body) {
            return Some(message);
        }
    }
}

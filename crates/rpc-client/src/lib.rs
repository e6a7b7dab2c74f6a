//! A JSON-RPC client that talks to a process over its standard streams. Start at [`RpcClient`].
//!
//! Invariant: a peer that stops reading or never answers cannot block the caller past its deadline.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use switchback_cancel::Cancel;
use switchback_error::{Context, Reason, SystemError};

type Result<T> = std::result::Result<T, RpcError>;

const LONGEST_MESSAGE: u64 = 64 << 20;

/// Why a request got no response. An error that the peer answers with is a [`Response`].
#[derive(Debug, Clone, thiserror::Error)]
pub enum RpcError {
    /// The peer has exited. The cause is the first line of its standard error.
    #[error("it ended")]
    PeerEnded(#[source] Reason),
    #[error("it gave no answer in time")]
    PeerTimedOut,
}

/// One connection to a peer. Requests are made one at a time.
pub struct RpcClient {
    framing: Framing,
    outbox: Sender<String>,
    inbox: Receiver<Value>,
    log: File,
    last_id: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Framing {
    /// Each message has a `Content-Length` header, as in the Language Server Protocol.
    Headers,
    /// Each message is one line, as in the Model Context Protocol and the Agent Client Protocol.
    Lines,
}

/// A result, or the error that the other side answered with.
pub type Response = std::result::Result<Value, Value>;

/// A callback for each message from the peer. For a request it returns the result, or `None` if the method is unknown.
type Listener<'a> = &'a mut dyn FnMut(&Value) -> Option<Value>;

impl RpcClient {
    /// Makes a client, and the three standard streams to start its peer on. The peer's standard error goes to `log`.
    pub fn open(framing: Framing, log: &File) -> std::result::Result<(Self, [OwnedFd; 3]), SystemError> {
        let streams = || io::Result::Ok((io::pipe()?, io::pipe()?, log.try_clone()?, log.try_clone()?));
        let ((stdin, mut input), (output, stdout), stderr, log) = streams().context("cannot make a pipe")?;
        // Write from a separate thread, so that a peer that stops reading cannot block the caller.
        let (outbox, unsent) = mpsc::channel::<String>();
        thread::spawn(move || unsent.iter().try_for_each(|text| input.write_all(text.as_bytes())));
        let (received, inbox) = mpsc::sync_channel(1000);
        thread::spawn(move || {
            let mut output = BufReader::new(output);
            std::iter::from_fn(|| receive(&mut output, framing)).try_for_each(|message| received.send(message).ok())
        });
        Ok((Self { framing, outbox, inbox, log, last_id: 0 }, [stdin.into(), stdout.into(), stderr.into()]))
    }

    fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let text = message.to_string();
        // If the peer is gone, the next request reports that.
        let _ = self.outbox.send(match self.framing {
            Framing::Headers => format!("Content-Length: {}\r\n\r\n{text}", text.len()),
            Framing::Lines => text + "\n",
        });
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.send(json!({ "method": method, "params": params }));
    }

    /// Sends a request and waits for its response. Fails if the peer dies, or has not answered when `deadline` fires.
    pub fn request(
        &mut self,
        method: &str,
        params: &Value,
        deadline: &Cancel,
        on_message: Listener<'_>,
    ) -> Result<Response> {
        self.last_id += 1;
        self.send(json!({ "id": self.last_id, "method": method, "params": params }));
        loop {
            let mut message = self.listen(deadline, on_message)?;
            if message["method"].is_null() && message["id"] == self.last_id {
                let error = message["error"].take();
                return Ok(if error.is_null() { Ok(message["result"].take()) } else { Err(error) });
            }
        }
    }

    /// Waits for the next message, and returns it after `on_message` has handled it.
    pub fn listen(&mut self, deadline: &Cancel, on_message: Listener<'_>) -> Result<Value> {
        while !deadline.is_cancelled() {
            match self.inbox.recv_timeout(Duration::from_millis(25)) {
                Ok(message) => {
                    let result = on_message(&message);
                    let id = &message["id"];
                    if message["method"].is_string() && !id.is_null() {
                        let unknown =
                            || json!({ "id": id, "error": { "code": -32601, "message": "Method not found" } });
                        self.send(result.map_or_else(unknown, |result| json!({ "id": id, "result": result })));
                    }
                    return Ok(message);
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    let mut said = [0; 300];
                    let length = self.log.read_at(&mut said, 0).unwrap_or(0);
                    return Err(RpcError::PeerEnded(Reason::new(
                        String::from_utf8_lossy(&said[..length]).lines().next().unwrap_or_default(),
                    )));
                }
            }
        }
        Err(RpcError::PeerTimedOut)
    }
}

/// Reads one message. `None` at the end of the stream, or if the stream is malformed.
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
                length =
                    header.strip_prefix("content-length:").and_then(|length| length.trim().parse().ok()).or(length);
                continue;
            }
        };
        if let Ok(message @ Value::Object(_)) = serde_json::from_slice(&body) {
            return Some(message);
        }
    }
}

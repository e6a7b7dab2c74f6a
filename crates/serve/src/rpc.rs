//! JSON-RPC 2.0, with one message per line. Requests run concurrently, and each can be cancelled.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::Scope;
use std::time::Duration;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use switchback_cancel::Cancel;
use switchback_hints::Error;

const LONGEST_MESSAGE: u64 = 16 << 20;
const MOST_AT_ONCE: usize = 64;
const TICK: Duration = Duration::from_millis(50);
/// How long running requests get to finish after the input ends, for a client that writes everything before it reads.
const GRACE: Duration = Duration::from_secs(2);

pub struct Streams {
    pub input: Box<dyn Read + Send>,
    pub output: Box<dyn Write + Send>,
}

pub(crate) trait Service: Sync {
    fn request<'s>(&'s self, call: &Call<'s, '_>, method: &str, params: Value) -> Result<Value, ErrorResponse>;

    fn notification(&self, peer: &Peer, method: &str, params: &Value);
}

/// The client at the other end of the connection.
pub(crate) struct Peer {
    output: Mutex<Box<dyn Write + Send>>,
    /// The client's running requests, by id.
    running: Mutex<HashMap<String, Cancel>>,
    /// Our requests that the client has not answered yet.
    asked: Mutex<HashMap<u64, mpsc::Sender<Value>>>,
    serial: AtomicU64,
    /// Fires when the server ends.
    pub(crate) ending: Cancel,
}

pub(crate) struct Call<'s, 'env> {
    pub(crate) peer: &'s Peer,
    pub(crate) cancel: Cancel,
    /// The thread scope for work that outlives the request, but not the server.
    pub(crate) scope: &'s Scope<'s, 'env>,
    /// Notifications that must not come before the answer.
    later: Mutex<Vec<(&'static str, Value)>>,
}

impl Call<'_, '_> {
    pub(crate) fn notify_after_answer(&self, method: &'static str, params: Value) {
        self.later.lock().push((method, params));
    }
}

/// The answers to one line of input. They are sent together, when the last of its requests has ended.
struct Answers<'s> {
    peer: &'s Peer,
    is_batch: bool,
    messages: Mutex<Vec<Value>>,
}

impl Answers<'_> {
    fn add(&self, id: &Value, result: Result<Value, ErrorResponse>) {
        let (key, value) = match result {
            Ok(result) => ("result", result),
            Err(ErrorResponse { code, message, data: Value::Null }) => {
                ("error", json!({ "code": code, "message": message }))
            }
            Err(ErrorResponse { code, message, data }) => {
                ("error", json!({ "code": code, "message": message, "data": data }))
            }
        };
        self.messages.lock().push(json!({ "jsonrpc": "2.0", "id": id, key: value }));
    }
}

impl Drop for Answers<'_> {
    fn drop(&mut self) {
        let mut messages = std::mem::take(self.messages.get_mut());
        if self.is_batch && !messages.is_empty() {
            self.peer.send(&messages.into());
        } else if let Some(message) = messages.pop() {
            self.peer.send(&message);
        }
    }
}

pub(crate) struct ErrorResponse {
    pub(crate) code: i32,
    pub(crate) message: String,
    pub(crate) data: Value,
}

impl ErrorResponse {
    fn new(code: i32, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: Value::Null }
    }

    pub(crate) fn no_method(method: &str) -> Self {
        Self::new(-32601, format!("there is no method `{method:.100}`"))
    }

    pub(crate) fn bad_params(message: impl Into<String>) -> Self {
        Self::new(-32602, message)
    }
}

impl From<Error> for ErrorResponse {
    fn from(error: Error) -> Self {
        Self { data: json!(error), ..Self::new(-32603, explained(&error)) }
    }
}

pub(crate) fn explained(error: &Error) -> String {
    error.hint.iter().fold(error.to_string(), |text, hint| format!("{text}; {hint}"))
}

/// Deserializes a request's parameters. The error message names the field at fault.
pub(crate) fn parse<T: DeserializeOwned>(params: Value) -> Result<T, String> {
    serde_path_to_error::deserialize(if params.is_null() { json!({}) } else { params })
        .map_err(|error| error.to_string())
}

impl Peer {
    pub(crate) fn notify(&self, method: &str, params: Value) {
        self.send(&json!({ "jsonrpc": "2.0", "method": method, "params": params }));
    }

    /// Sends a request to the client, and waits for the result. `None` if the client answers with an error, or `cancel`
    /// fires first.
    pub(crate) fn ask(&self, method: &str, params: Value, cancel: &Cancel) -> Option<Value> {
        let id = self.serial.fetch_add(1, Ordering::Relaxed);
        let (sender, answer) = mpsc::channel();
        self.asked.lock().insert(id, sender);
        self.send(&json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }));
        let tries = std::iter::repeat_with(|| answer.recv_timeout(TICK));
        let result = tries.take_while(|attempt| attempt.is_ok() || !cancel.is_cancelled()).find_map(Result::ok);
        self.asked.lock().remove(&id);
        result.filter(|value| !value.is_null())
    }

    /// Cancels one of the client's requests, which then gets no answer.
    pub(crate) fn cancel_request(&self, id: &Value) {
        if let Some(request) = self.running.lock().remove(&id.to_string()) {
            request.cancel();
        }
    }

    fn send(&self, message: &Value) {
        let mut output = self.output.lock();
        if output.write_all(format!("{message}\n").as_bytes()).and_then(|()| output.flush()).is_err() {
            self.ending.cancel();
        }
    }

    /// Handles one line of input: a message, a batch of messages, or a parse error.
    fn receive_line<'s>(
        &'s self,
        service: &'s dyn Service,
        scope: &'s Scope<'s, '_>,
        line: Result<Value, ErrorResponse>,
    ) {
        let is_batch = matches!(&line, Ok(Value::Array(messages)) if !messages.is_empty());
        let answers = Arc::new(Answers { peer: self, is_batch, messages: Mutex::default() });
        match line {
            Ok(Value::Array(messages)) if is_batch => {
                for message in messages {
                    self.receive(service, scope, message, answers.clone());
                }
            }
            Ok(message) => self.receive(service, scope, message, answers),
            Err(fault) => answers.add(&Value::Null, Err(fault)),
        }
    }

    fn receive<'s>(
        &'s self,
        service: &'s dyn Service,
        scope: &'s Scope<'s, '_>,
        mut message: Value,
        answers: Arc<Answers<'s>>,
    ) {
        let id = Some(message["id"].clone()).filter(|id| id.is_string() || id.is_number()).unwrap_or_default();
        let method = message["method"].as_str().filter(|_| message["jsonrpc"] == "2.0").map(String::from);
        let refuse = |why: &str| answers.add(&id, Err(ErrorResponse::new(-32600, why)));
        let Some(method) = method else {
            if message.get("result").or(message.get("error")).is_none() {
                return refuse("a message must be one object, with \"jsonrpc\": \"2.0\" and a `method`");
            }
            let waiting = id.as_u64().and_then(|id| self.asked.lock().remove(&id));
            return drop(waiting.map(|sender| sender.send(message["result"].take())));
        };
        let params = message["params"].take();
        let cancel = self.ending.child();
        let mut running = self.running.lock();
        if message.get("id").is_none() {
            drop(running);
            return service.notification(self, &method, &params);
        } else if id.is_null() || running.contains_key(&id.to_string()) {
            return refuse("a request's `id` must be a string or a number that no other one under way has");
        } else if running.len() >= MOST_AT_ONCE {
            return refuse("64 requests are under way; wait for one to end");
        }
        running.insert(id.to_string(), cancel.clone());
        drop(running);
        // Use a large stack, since syntax trees can be deep.
        let _ = std::thread::Builder::new().stack_size(32 << 20).spawn_scoped(scope, move || {
            let call = Call { peer: self, cancel, scope, later: Mutex::default() };
            let result =
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| service.request(&call, &method, params)));
            if self.running.lock().remove(&id.to_string()).is_some() {
                answers.add(
                    &id,
                    result.unwrap_or_else(|_| Err(ErrorResponse::new(-32603, "switchback broke; please report this"))),
                );
            }
            drop(answers);
            for (method, params) in call.later.into_inner() {
                self.notify(method, params);
            }
        });
    }
}

/// Serves until the input ends or `cancel` fires, and returns once all work has stopped.
pub(crate) fn listen(service: &dyn Service, Streams { input, output }: Streams, cancel: &Cancel) {
    let peer = Peer {
        output: output.into(),
        running: Default::default(),
        asked: Default::default(),
        serial: Default::default(),
        ending: cancel.child(),
    };
    let (sender, messages) = mpsc::sync_channel(1);
    // A blocking read cannot be interrupted, so this thread is never joined.
    std::thread::spawn(move || {
        let mut input = BufReader::new(input);
        std::iter::from_fn(|| next_message(&mut input)).try_for_each(|message| sender.send(message))
    });
    std::thread::scope(|scope| {
        while !peer.ending.is_cancelled() {
            match messages.recv_timeout(TICK) {
                Ok(line) => peer.receive_line(service, scope, line),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        let grace = peer.ending.after(GRACE);
        while !grace.is_cancelled() && !peer.running.lock().is_empty() {
            std::thread::sleep(TICK / 5);
        }
        peer.ending.cancel();
    });
}

fn next_message(input: &mut impl BufRead) -> Option<Result<Value, ErrorResponse>> {
    let mut line = Vec::new();
    while line.trim_ascii().is_empty() {
        line.clear();
        input.by_ref().take(LONGEST_MESSAGE).read_until(b'\n', &mut line).ok().filter(|length| *length > 0)?;
    }
    if line.len() as u64 == LONGEST_MESSAGE && !line.ends_with(b"\n") {
        return input
            .skip_until(b'\n')
            .ok()
            .map(|_| Err(ErrorResponse::new(-32600, "a message may be at most 16 MiB")));
    }
    let line = line.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&line);
    Some(
        serde_json::from_slice(line)
            .map_err(|cause| ErrorResponse::new(-32700, format!("the line is not JSON: {cause}"))),
    )
}

//! A scripted model server on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};

use crate::project::{Project, Ran};

pub(crate) const KEY: &str = "very-secret-key";

/// A request as it came.
pub(crate) struct Seen {
    pub(crate) head: String,
    pub(crate) body: Value,
}

impl std::fmt::Display for Seen {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}\n{}", self.head, self.body)
    }
}

/// Gives each of `replies` in turn. Returns its address, and the requests.
pub(crate) fn serve(replies: Vec<(u16, Value)>) -> (String, Receiver<Seen>) {
    serve_as(json!({}), replies)
}

/// The same, from a server that answers a question about its models with `about`.
pub(crate) fn serve_as(about: Value, replies: Vec<(u16, Value)>) -> (String, Receiver<Seen>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (seen, requests) = channel();
    std::thread::spawn(move || {
        let mut replies = replies.into_iter().peekable();
        while replies.peek().is_some() {
            let mut stream = BufReader::new(listener.accept().unwrap().0);
            let head: Vec<_> =
                stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let length =
                head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
            let body = serde_json::from_reader(stream.by_ref().take(length.unwrap_or(0))).unwrap_or_default();
            let (status, reply) = if head[0].starts_with("GET ") || head[0].contains("/api/show") {
                (200, about.clone())
            } else {
                let _ = seen.send(Seen { head: head.join("\n"), body });
                replies.next().unwrap()
            };
            let head =
                format!("HTTP/1.1 {status} X\r\ncontent-type: application/json\r\nretry-after: 0\r\nconnection: close");
            write!(stream.get_mut(), "{head}\r\ncontent-length: {}\r\n\r\n{reply}", reply.to_string().len()).unwrap();
        }
        drop(listener);
    });
    (url, requests)
}

/// Runs `fix` with nothing but a model.
pub(crate) fn fix(project: &Project, model: &str, url: &str, more: &[&str]) -> Ran {
    let mut command = project.switchback(&["--json", "fix", "--no-templates", "--model", model, "--base-url", url]);
    let providers = ["OPENAI", "ANTHROPIC", "GEMINI", "OPENROUTER", "AZURE_OPENAI"];
    Ran::of(command.args(more).envs(providers.map(|name| (format!("{name}_API_KEY"), KEY))))
}

/// A response of the Chat Completions API that has only text.
pub(crate) fn completion(text: &str, reason: &str) -> (u16, Value) {
    choice(json!({ "role": "assistant", "content": text }), reason)
}

/// One that calls tools, each with its arguments.
pub(crate) fn tool_calls(calls: &[(&str, Value)]) -> (u16, Value) {
    let call = |(number, (name, arguments)): (usize, &(&str, Value))| {
        let function = json!({ "name": name, "arguments": arguments.to_string() });
        json!({ "id": format!("call_{number}"), "type": "function", "function": function })
    };
    let calls: Vec<_> = calls.iter().enumerate().map(call).collect();
    choice(json!({ "role": "assistant", "content": null, "tool_calls": calls }), "tool_calls")
}

fn choice(message: Value, reason: &str) -> (u16, Value) {
    let choice = json!({ "index": 0, "message": message, "finish_reason": reason });
    (200, json!({ "model": "m", "choices": [choice], "usage": { "prompt_tokens": 10, "completion_tokens": 5 } }))
}

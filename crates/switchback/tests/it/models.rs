//! `--model`, against a scripted server on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};

use crate::project::{Project, RIGHT, Ran, assert_says};

const KEY: &str = "very-secret-key";

/// Gives each of `replies` in turn. Returns its address, and the requests as they came.
fn serve(replies: Vec<(u16, Value)>) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, (seen, requests)) = (format!("http://{}", listener.local_addr().unwrap()), channel());
    std::thread::spawn(move || {
        for (status, body) in replies {
            let mut stream = BufReader::new(listener.accept().unwrap().0);
            let head: Vec<_> =
                stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let length =
                head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
            let mut request = head.join("\n");
            stream.by_ref().take(length.unwrap()).read_to_string(&mut request).unwrap();
            let _ = seen.send(request);
            let head =
                format!("HTTP/1.1 {status} X\r\ncontent-type: application/json\r\nretry-after: 0\r\nconnection: close");
            write!(stream.get_mut(), "{head}\r\ncontent-length: {}\r\n\r\n{body}", body.to_string().len()).unwrap();
        }
    });
    (url, requests)
}

fn fix(project: &Project, model: &str, url: &str) -> Ran {
    let mut command = project.switchback(&["--json", "fix", "--no-templates", "--model", model, "--base-url", url]);
    Ran::of(command.envs(["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"].map(|name| (name, KEY))))
}

fn completion(text: &str, reason: &str) -> (u16, Value) {
    let choice = json!({ "index": 0, "message": { "role": "assistant", "content": text }, "finish_reason": reason });
    (200, json!({ "model": "m", "choices": [choice], "usage": { "prompt_tokens": 10, "completion_tokens": 5 } }))
}

#[test]
fn each_provider_is_spoken_to_in_its_own_protocol() {
    let text = format!("The sign is wrong.\n```python\n{RIGHT}```\n");
    let anthropic = json!({ "model": "m", "content": [{ "type": "text", "text": text }], "stop_reason": "end_turn", "usage": { "input_tokens": 10, "output_tokens": 5 } });
    let candidate = json!({ "content": { "role": "model", "parts": [{ "text": text }] }, "finishReason": "STOP" });
    let gemini =
        json!({ "candidates": [candidate], "usageMetadata": { "promptTokenCount": 10, "candidatesTokenCount": 5 } });
    let ollama = json!({ "model": "m", "message": { "role": "assistant", "content": text }, "done": true, "prompt_eval_count": 10, "eval_count": 5 });
    let project = Project::calc();
    for (model, reply, expected) in [
        (
            "openai/org/m",
            completion(&text, "stop").1,
            &["POST /v1/chat/completions ", "Bearer very-secret", "\"org/m\""][..],
        ),
        ("anthropic/m", anthropic, &["POST /v1/messages ", "x-api-key: very-secret", "max_tokens"]),
        ("gemini/m", gemini, &["POST /v1beta/models/m:generateContent", "x-goog-api-key: very-secret"]),
        ("ollama/m", ollama, &["POST /api/chat "]),
    ] {
        let (url, requests) = serve(vec![(200, reply)]);
        assert_eq!(fix(&project, model, &url).ends("fixed")["stats"]["tokens"], 15, "{model}");
        assert_says(requests.recv().unwrap(), &[expected, &["return a - b", "assert -1 == 5"]].concat());
    }
}

#[test]
fn embeddings_break_a_tie_and_are_sent_no_secret() {
    let code = "def parse(x):\n    password = 'hunter2!'\n";
    let project = Project::new(&[("a.py", code), ("b.py", code)]);
    let locate = |vectors: &[[f32; 2]]| {
        let data: Vec<_> =
            (0..).zip(vectors).map(|(n, it)| json!({ "object": "embedding", "index": n, "embedding": it })).collect();
        let usage = json!({ "prompt_tokens": 1, "total_tokens": 1 });
        let (url, requests) = serve(vec![(200, json!({ "model": "m", "data": data, "usage": usage }))]);
        let ran = project.run(&["--json", "locate", "parse", "--embedding-model=openai/m", "--embedding-url", &url]);
        let request = requests.recv().unwrap();
        assert!(request.starts_with("POST /v1/embeddings ") && !request.contains("hunter2"), "{request}");
        ran
    };
    assert_says(&locate(&[[1.0, 0.0], [0.0, 1.0], [1.0, 0.1]]).json()["suspects"][0], &["b.py", "embedding"]);
    assert_says(locate(&[[1.0, 0.0]]).ends("error"), &["1 embeddings for 3 texts"]);
}

#[test]
fn a_busy_server_is_tried_again_and_a_cut_reply_is_not_used() {
    let (url, _) =
        serve(vec![(429, json!({})), (503, json!({})), completion(RIGHT, "length"), completion(RIGHT, "stop")]);
    let run = fix(&Project::calc(), "openai/m", &format!("{url}/v1/")).ends("fixed");
    assert_eq!((&run["stats"]["worker_calls"], &run["stats"]["tokens"]), (&json!(2), &json!(30)));
}

#[test]
fn a_wrong_key_and_a_dead_server_end_the_run_with_advice() {
    let project = Project::calc();
    let (url, _) = serve(vec![(401, json!({ "error": { "message": format!("Incorrect API key: {KEY}") } }))]);
    let ran = fix(&project, "openai/m", &url);
    assert_says(ran.ends("error"), &["refused the key", "OPENAI_API_KEY"]);
    let stored = project.run(&["--json", "show"]).text();
    assert!(stored.contains("Incorrect API key") && !(ran.text() + &ran.stderr + &stored).contains(KEY));

    let (url, requests) = serve(Vec::new());
    assert!(requests.recv().is_err());
    assert_says(fix(&project, "openai/m", &url).ends("error"), &["cannot reach", &url, "--base-url"]);
    assert_says(project.fix(&["--model", "anthropic/m"], "error"), &["needs a key", "ANTHROPIC_API_KEY"]);
    assert_says(project.fix(&["--model", "gpt"], "error"), &["PROVIDER/NAME"]);
}

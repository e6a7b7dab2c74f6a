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
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (seen, requests) = channel();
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
    fix_and(project, model, url, &[])
}

fn fix_and(project: &Project, model: &str, url: &str, more: &[&str]) -> Ran {
    let mut command = project.switchback(&["--json", "fix", "--no-templates", "--model", model, "--base-url", url]);
    command.args(more);
    Ran::of(command.envs(["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"].map(|name| (name, KEY))))
}

fn completion(text: &str, reason: &str) -> (u16, Value) {
    let choice = json!({ "index": 0, "message": { "role": "assistant", "content": text }, "finish_reason": reason });
    (200, json!({ "model": "m", "choices": [choice], "usage": { "prompt_tokens": 10, "completion_tokens": 5 } }))
}

#[test]
#[ignore = "second tier: it is slow"]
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
        let data: Vec<_> = (0..)
            .zip(vectors)
            .map(|(n, vector)| json!({ "object": "embedding", "index": n, "embedding": vector }))
            .collect();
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
#[ignore = "second tier: it is slow"]
fn a_busy_server_is_tried_again_and_a_cut_reply_is_not_used() {
    let (url, _) =
        serve(vec![(429, json!({})), (503, json!({})), completion(RIGHT, "length"), completion(RIGHT, "stop")]);
    let run = fix(&Project::calc(), "openai/m", &format!("{url}/v1/")).ends("fixed");
    assert_eq!((&run["stats"]["worker_calls"], &run["stats"]["tokens"]), (&json!(2), &json!(30)));
    assert_says(&run["notes"], &["429", "503", "retrying in 0.0 s", "may have truncated the prompt"]);

    let (url, _) = serve(vec![(429, json!({ "error": { "code": "insufficient_quota" } }))]);
    assert_says(fix(&Project::calc(), "openai/m", &url).ends("error"), &["insufficient_quota", "your quota"]);
}

#[test]
fn the_limit_on_cost_counts_unusable_replies_and_needs_a_price() {
    let project = Project::calc();
    let mut empty = completion("", "stop");
    empty.1["usage"] = json!({ "prompt_tokens": 300, "completion_tokens": 300 });
    let (url, requests) = serve(vec![empty; 50]);
    let run =
        fix_and(&project, "openai/m", &url, &["--max-cost", "$2.50", "--price", "openai/m=1000,1000", "--jobs", "8"])
            .ends("not-fixed");
    assert_eq!((&run["stop"], &run["stats"]["worker_calls"]), (&json!("out-of-money"), &json!(3)));
    assert!((run["stats"]["cost"].as_f64().unwrap() - 1.8).abs() < 1e-9);
    assert_says(&run["faults"], &["was empty"]);
    assert!(requests.try_iter().all(|request| request.contains("max_tokens")));
    assert_says(
        fix_and(&project, "openai/m", &url, &["--max-cost", "1"]).ends("error"),
        &["no known price", "--price"],
    );
}

#[test]
fn the_cheaper_model_goes_first_and_prompts_start_alike() {
    let wrong = (0..40).map(|n| completion(&format!("def add(a, b):\n    return {n}0\n"), "stop"));
    let (url, requests) = serve(wrong.collect());
    fix_and(
        &Project::calc(),
        "openai/gpt-4o",
        &url,
        &["--model", "openai/gpt-4o-mini", "--max-calls", "6", "--jobs", "1"],
    )
    .ends("not-fixed");
    let requests: Vec<_> = requests.try_iter().collect();
    let cheap: Vec<_> = requests.iter().map(|request| request.contains("gpt-4o-mini")).collect();
    assert!(cheap[0] && cheap.contains(&false), "{cheap:?}");
    let start = |request: &String| {
        request.split_once("The failure").unwrap().1.split("return a - b").next().unwrap().to_owned()
    };
    assert!(requests.iter().all(|request| start(request) == start(&requests[0])));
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

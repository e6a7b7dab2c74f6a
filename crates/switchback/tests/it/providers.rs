//! Each provider's protocol, its errors and its names, against a scripted server.

use std::fs::{self, File};

use serde_json::{Value, json};
use switchback_workers::Listing;

use crate::model_server::{completion, fix, serve, serve_as, tool_calls};
use crate::project::{Project, RIGHT, Ran, assert_says, repository};

/// A response in which the model calls one tool.
fn calling(protocol: &str, name: &str, arguments: Value) -> (u16, Value) {
    let usage = json!({ "input_tokens": 10, "output_tokens": 5 });
    let body = match protocol {
        "responses" => {
            let call =
                json!({ "type": "function_call", "call_id": "c", "name": name, "arguments": arguments.to_string() });
            json!({ "id": "r", "model": "m", "status": "completed", "error": null, "output": [call], "usage": usage })
        }
        "anthropic" => {
            let thought = json!({ "type": "thinking", "thinking": "Hm.", "signature": "signed" });
            let call = json!({ "type": "tool_use", "id": "c", "name": name, "input": arguments });
            json!({ "model": "m", "content": [thought, call], "stop_reason": "tool_use", "usage": usage })
        }
        "gemini" => {
            let part = json!({ "functionCall": { "name": name, "args": arguments }, "thoughtSignature": "c2lnbmVk" });
            let candidate = json!({ "content": { "role": "model", "parts": [part] }, "finishReason": "STOP" });
            json!({ "candidates": [candidate], "usageMetadata": { "promptTokenCount": 10, "candidatesTokenCount": 5 } })
        }
        "ollama" => {
            let calls = json!([{ "function": { "name": name, "arguments": arguments } }]);
            let message = json!({ "role": "assistant", "content": "", "tool_calls": calls });
            json!({ "model": "m", "message": message, "done": true, "prompt_eval_count": 10, "eval_count": 5 })
        }
        _ => return tool_calls(&[(name, arguments)]),
    };
    (200, body)
}

#[test]
#[ignore = "second tier: needs scripts/setup-heavy"]
fn each_provider_gets_requests_that_its_own_sdk_could_have_sent() {
    let project = Project::quick_calc();
    let bearer = "authorization: Bearer very-secret";
    for (model, protocol, first, second) in [
        (
            "openai/org/qwen3-max",
            "chat",
            &["POST /v1/chat/completions ", bearer, "\"org/qwen3-max\""][..],
            "tool_call_id",
        ),
        ("openai/gpt-5.5-pro", "responses", &["POST /v1/responses ", r#""effort":"low""#], "function_call_output"),
        (
            "azure/gpt-6.2-sol",
            "chat",
            &["POST /openai/v1/chat/completions ", "api-key: very-secret"],
            "prompt_cache_key",
        ),
        (
            "anthropic/claude-opus-5-5",
            "anthropic",
            &["POST /v1/messages ", "x-api-key: very", "cache_control"],
            "signed",
        ),
        (
            "gemini/gemini-3.8-flash",
            "gemini",
            &["/v1beta/models/gemini-3.8-flash:generateContent", "x-goog-api-key"],
            "c2lnbmVk",
        ),
        ("ollama/m", "ollama", &["POST /api/chat ", r#""num_ctx":32768"#], "tool_name"),
    ] {
        let edit = json!({ "edits": [{ "path": "calc.py", "old": "a - b", "source": "a + b" }] });
        let read = calling(protocol, "read", json!({ "places": ["calc.py"] }));
        let (url, requests) = serve(vec![read, calling(protocol, "edit", edit)]);
        let run = fix(&project, model, &url, &["--effort", "low"]).ends("fixed");
        assert_eq!((&run["stats"]["worker_calls"], &run["stats"]["tokens"]), (&json!(1), &json!(30)), "{model}");
        let requests: Vec<_> = requests.try_iter().collect();
        assert_says(&requests[0], &[first, &["return a - b", "assert -1 == 5"]].concat());
        assert_says(&requests[1], &[second, "calc.py, lines 1-2 of 2"]);

        let bodies = project.beside("bodies.jsonl");
        fs::write(&bodies, format!("{}\n{}\n", requests[0].body, requests[1].body)).unwrap();
        let mut check = project.program(repository().join(".tools/providers/bin/python"));
        check.arg(repository().join("crates/switchback/tests/fixtures/sdk_types.py")).arg(protocol);
        let checked = Ran::of(check.stdin(File::open(bodies).unwrap()));
        assert_eq!(checked.status, 0, "{model}: {}", checked.stderr);
    }
}

#[test]
fn a_name_goes_out_as_typed_and_a_refused_setting_is_left_out() {
    let refusal = |words: &str| (400, json!({ "error": { "message": words } }));
    let replies = vec![
        refusal("Unsupported value: 'temperature' does not support 0.2 with this model."),
        refusal("\"auto\" tool choice requires --enable-auto-tool-choice"),
        completion(RIGHT, "stop"),
    ];
    let (url, requests) = serve(replies);
    let run =
        fix(&Project::quick_calc(), "openai/mistral-medium", &format!("{url}/d?api-version=1"), &[]).ends("fixed");
    assert_eq!(run["stats"]["worker_calls"], 1);
    assert_says(&run["notes"], &["takes no tools"]);
    let last = requests.try_iter().last().unwrap();
    assert_says(&last, &["POST /d/chat/completions?api-version=1 ", "Reply with the corrected `add` only"]);
    assert_eq!(last.body["model"], "mistral-medium");
    assert!(["temperature", "tools", "reasoning_effort"].iter().all(|key| last.body[key].is_null()), "{last}");
}

#[test]
fn a_fault_that_will_repeat_ends_the_run_at_once() {
    let project = Project::quick_calc();
    let error = |status, words: &str| (status, json!({ "error": { "code": status, "message": words } }));
    for (model, reply, calls, words) in [
        ("anthropic/m", error(400, "Your credit balance is too low"), 1, "out of credit"),
        ("openai/m", error(400, "Unknown parameter: 'x'"), 1, "Unknown parameter"),
        ("openai/gpt-5", error(404, "not found"), 1, "shutdown date is 2026-12-11"),
        ("openrouter/a/m", (200, error(402, "Insufficient credits").1), 1, "out of credit"),
        ("openai/m", completion(RIGHT, "content_filter"), 3, "content filter"),
    ] {
        let (url, requests) = serve(vec![reply; 9]);
        assert_says(fix(&project, model, &url, &["--jobs", "1"]).ends("error"), &[words]);
        assert_eq!(requests.try_iter().count(), calls, "{words}");
    }
    assert_says(fix(&project, "openai/m", "http://127.0.0.1:1", &["--effort", "hard"]).ends("error"), &["xhigh"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn overload_is_waited_out_and_a_cut_reply_names_its_limit() {
    let mut replies = vec![(529, json!({})); 4];
    replies.extend([(200, json!({ "error": { "code": 502, "message": "upstream" } })), completion(RIGHT, "length")]);
    replies.push(completion(RIGHT, "stop"));
    let (url, requests) = serve(replies);
    let run = fix(&Project::quick_calc(), "openai/gpt-6.2-sol", &url, &["--max-cost", "100"]).ends("fixed");
    assert_eq!((&run["stats"]["worker_calls"], &run["stats"]["tokens"]), (&json!(2), &json!(30)));
    assert_says(&run["notes"], &["529", "502", "retrying in 0.0 s", "may have truncated the prompt"]);
    assert_says(&run["faults"], &["cut at its length limit", "lower --effort"]);
    assert!(requests.try_iter().all(|request| request.body["max_completion_tokens"].is_null()));
}

#[test]
fn a_small_model_gets_one_node_and_a_preview_is_what_is_sent() {
    let project = Project::quick_calc();
    let llama_cpp =
        json!({ "data": [{ "id": "x.gguf", "meta": { "n_ctx_train": 32768, "n_params": 1_700_000_000 } }] });
    let vllm = json!({ "data": [{ "id": "m", "max_model_len": 131_072 }, { "id": "n", "max_model_len": 4096 }] });
    for (about, has_tools) in [(llama_cpp, false), (vllm, true)] {
        let (url, requests) = serve_as(about, vec![completion("", "stop")]);
        let locate = ["--json", "locate", "--show-request", "--model", "openai/m", "--base-url", &url];
        let preview = project.run(&locate).json()["request"].as_str().unwrap().to_owned();
        fix(&project, "openai/m", &url, &["--max-calls", "1"]).ends("not-fixed");
        let body = requests.recv().unwrap().body;
        assert_eq!((body["tools"].is_array(), preview.contains("tool search:")), (has_tools, has_tools));
        assert_says(&preview, &[0, 1].map(|at| body["messages"][at]["content"].as_str().unwrap()));
    }
}

#[test]
fn no_example_names_a_model_that_is_unknown_or_has_a_shutdown_date() {
    let hosted =
        regex::Regex::new(r"\b(?:openai|anthropic|gemini|openrouter/\w+|azure)/((?:gpt|o\d|claude|gemini)[\w.-]*\w)")
            .unwrap();
    let mut folders =
        ["README.md", "action.yml", "docs", "examples", "python", "crates"].map(|it| repository().join(it)).to_vec();
    let mut named = 0;
    while let Some(path) = folders.pop() {
        if path.ends_with("tests") || path.ends_with("workers/src") {
            continue;
        }
        folders.extend(fs::read_dir(&path).into_iter().flatten().map(|entry| entry.unwrap().path()));
        for found in hosted.captures_iter(&fs::read_to_string(&path).unwrap_or_default()) {
            let retires = Listing::of(&found[1]).map(|listing| listing.retires);
            assert_eq!(retires, Some(None), "{} names {}", path.display(), &found[0]);
            named += 1;
        }
    }
    assert!(named > 10);
}

//! `--model`, against a scripted server on loopback.

use serde_json::json;

use crate::model_server::{KEY, completion, fix, serve};
use crate::project::{Project, assert_says};

#[test]
fn embeddings_break_a_tie_and_are_sent_no_secret() {
    let code = "def parse(x):\n    password = 'hunter2!'\n";
    let project = Project::quick(&[("a.py", code), ("b.py", code)]);
    let locate = |vectors: &[[f32; 2]]| {
        let data: Vec<_> = (0..)
            .zip(vectors)
            .map(|(n, vector)| json!({ "object": "embedding", "index": n, "embedding": vector }))
            .collect();
        let usage = json!({ "prompt_tokens": 1, "total_tokens": 1 });
        let (url, requests) = serve(vec![(200, json!({ "model": "m", "data": data, "usage": usage }))]);
        let ran = project.run(&["--json", "locate", "parse", "--embedding-model=openai/m", "--embedding-url", &url]);
        let request = requests.recv().unwrap().to_string();
        assert!(request.starts_with("POST /v1/embeddings ") && !request.contains("hunter2"), "{request}");
        ran
    };
    assert_says(&locate(&[[1.0, 0.0], [0.0, 1.0], [1.0, 0.1]]).json()["suspects"][0], &["b.py", "embedding"]);
    assert_says(locate(&[[1.0, 0.0]]).ends("error"), &["1 embeddings for 3 texts"]);
}

#[test]
fn the_limit_on_cost_counts_unusable_replies_and_needs_a_price() {
    let project = Project::quick_calc();
    let mut empty = completion("", "stop");
    empty.1["usage"] = json!({ "prompt_tokens": 300, "completion_tokens": 300 });
    let (url, requests) = serve(vec![empty; 50]);
    let run = fix(
        &project,
        "openai/m",
        &url,
        &["--max-cost", "$2.50", "--price", "openai/m=1000,1000", "--jobs", "8", "--tools", "off"],
    )
    .ends("not-fixed");
    assert_eq!((&run["stop"], &run["stats"]["worker_calls"]), (&json!("out-of-money"), &json!(3)));
    assert!((run["stats"]["cost"].as_f64().unwrap() - 1.8).abs() < 1e-9);
    assert_says(&run["faults"], &["was empty"]);
    assert!(requests.try_iter().all(|request| request.body["max_tokens"].is_number()));
    assert_says(fix(&project, "openai/m", &url, &["--max-cost", "1"]).ends("error"), &["no known price", "--price"]);
}

#[test]
fn the_cheaper_model_goes_first_and_prompts_start_alike() {
    let wrong = (0..40).map(|n| completion(&format!("def add(a, b):\n    return {n}0\n"), "stop"));
    let (url, requests) = serve(wrong.collect());
    fix(
        &Project::quick_calc(),
        "openai/gpt-6.2-sol",
        &url,
        &["--model", "openai/gpt-6-luna", "--max-calls", "6", "--jobs", "1", "--tools", "off"],
    )
    .ends("not-fixed");
    let requests: Vec<_> = requests.try_iter().map(|request| request.to_string()).collect();
    let cheap: Vec<_> = requests.iter().map(|request| request.contains("gpt-6-luna")).collect();
    assert!(cheap[0] && cheap.contains(&false), "{cheap:?}");
    let start = |request: &String| {
        request.split_once("The failure").unwrap().1.split("return a - b").next().unwrap().to_owned()
    };
    assert!(requests.iter().all(|request| start(request) == start(&requests[0])));
}

#[test]
fn a_wrong_key_and_a_dead_server_end_the_run_with_advice() {
    let project = Project::quick_calc();
    let (url, _) = serve(vec![(401, json!({ "error": { "message": format!("Incorrect API key: {KEY}") } }))]);
    let ran = fix(&project, "openai/m", &url, &[]);
    assert_says(ran.ends("error"), &["refused the key", "OPENAI_API_KEY"]);
    let stored = project.run(&["--json", "show"]).text();
    assert!(stored.contains("Incorrect API key") && !(ran.text() + &ran.stderr + &stored).contains(KEY));

    let (url, requests) = serve(Vec::new());
    assert!(requests.recv().is_err());
    assert_says(fix(&project, "openai/m", &url, &[]).ends("error"), &["cannot reach", &url, "--base-url"]);
    assert_says(project.fix(&["--model", "anthropic/m"], "error"), &["needs a key", "ANTHROPIC_API_KEY"]);
    assert_says(project.fix(&["--model", "gpt"], "error"), &["PROVIDER/NAME"]);
}

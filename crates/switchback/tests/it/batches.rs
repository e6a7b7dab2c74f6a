//! `batch`.

use serde_json::{Value, json};

use crate::project::{Project, RIGHT, TEST, assert_says, eventually};

#[test]
fn a_batch_isolates_failures_keeps_its_total_and_resumes() {
    let project = Project::quick(&[("calc.py", &RIGHT.replace('+', "-"))]);
    let test_patch = format!(
        "--- /dev/null\n+++ b/test_calc.py\n@@ -0,0 +1,8 @@\n{}",
        String::from_iter(TEST.lines().map(|line| format!("+{line}\n")))
    );
    let swe = json!({ "instance_id": "a", "repo": "project", "base_commit": "main", "test_patch": test_patch, "FAIL_TO_PASS": "[\"test_add\"]", "patch": "" });
    let ours = json!({ "id": "b", "repository": "project", "setup": format!("cat >test_calc.py <<'END'\n{TEST}# Other.\nEND"), "issue": "sums" });
    let lines = format!(
        "\u{feff}{}\r\n{{oops\r\n\r\n{swe}\r\n{ours}\r\n",
        json!({ "id": "lost", "repository": "project", "revision": "--nope" })
    );
    std::fs::write(project.beside("tasks.jsonl"), lines).unwrap();
    let worker = project.worker(&format!("print({})", Value::from(RIGHT)));
    let run = |calls: &str| {
        let ran = project.run(&[
            "--json",
            // As in the home folder, switchback's own is below this one.
            "-C..",
            "batch",
            "tasks.jsonl",
            "--out=out",
            "--no-templates",
            "--worker-cmd",
            &worker,
            "--total-calls",
            calls,
        ]);
        assert_eq!(ran.status, 1, "{}", ran.stderr);
        ran.json()["results"].take()
    };
    let statuses = |results: &Value| {
        Value::from_iter(results.as_array().unwrap().iter().map(|result| json!([result["id"], result["status"]])))
    };
    let first = run("1");
    assert_eq!(statuses(&first), json!([["lost", "error"], ["line 2", "error"], ["a", "fixed"], ["b", "unfinished"]]));
    assert_says(&first[0], &["there is no revision --nope"]);
    let second = run("2");
    assert_eq!((&second[2], &second[3]["status"], project.requests().len()), (&first[2], &json!("fixed"), 2));
    let predictions = std::fs::read_to_string(project.beside("out/predictions.jsonl")).unwrap();
    let prediction: Value = serde_json::from_str(predictions.lines().nth(1).unwrap()).unwrap();
    project.git_apply(&json!({ "patch": prediction["model_patch"] }));
    assert_eq!((&prediction["instance_id"], project.read("calc.py")), (&json!("a"), RIGHT.into()));
}

#[test]
fn the_calls_of_a_task_that_was_killed_count_against_the_total() {
    let project = Project::quick_calc();
    project.write("../tasks.jsonl", json!({ "id": "a", "repository": "project" }).to_string());
    let worker = project.worker("time.sleep(600) if call == 2 else print(f'def add(a, b):\\n    return {call}')");
    let options = ["--no-templates", "--jobs=1", "--worker-cmd", &worker];
    let batch =
        |total| project.switchback(&[&["batch", "../tasks.jsonl", "--out=../out", total], &options[..]].concat());
    let mut killed = batch("--total-calls=9").stderr(std::process::Stdio::null()).spawn().unwrap();
    eventually(|| project.requests().len() == 2 && project.beside("out/under-way.json").exists());
    killed.kill().and_then(|()| killed.wait()).unwrap();
    assert_eq!(batch("--total-calls=1").output().unwrap().status.code(), Some(1));
    assert_eq!(project.requests().len(), 2);
}

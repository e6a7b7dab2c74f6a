//! A run outlasts its process, the caches, later edits and later versions, and says who did what.

use std::fs;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::project::{BUGGY, Project, RIGHT, Ran, TEST, assert_says, eventually, repository};

const FIRST_RELEASED_FORMAT: u8 = 4;

/// Kills a run during its third call. The first two answers are wrong, and `later` is the worker from then on.
fn killed_in_its_third_call(later: &str) -> Project {
    let project = Project::quick_calc();
    let wrong = "print(f'def add(a, b):\\n    return a * b * {call + 1}')";
    let worker = project.worker(&format!("if call < 3: {wrong}\nelif call == 3: time.sleep(600)\nelse: {later}"));
    let mut command = project.switchback(&["fix", "--no-templates", "-j1", "--max-calls=4", "--worker-cmd", &worker]);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    eventually(|| project.requests().len() == 3);
    child.kill().unwrap();
    child.wait().unwrap();
    project
}

#[test]
#[ignore = "second tier: it is slow"]
fn paid_answers_outlast_the_caches_the_shell_and_edits_elsewhere() {
    let project = killed_in_its_third_call(&format!("print({RIGHT:?})"));
    assert_says(project.run(&["show"]).text(), &["Killed", " resume "]);
    fs::remove_dir_all(project.beside("home/cache")).unwrap();
    project.write("NOTES.txt", "written meanwhile");
    let run = Ran::of(project.switchback(&["--json", "resume"]).env("ANOTHER_SHELL", "1")).ends("fixed");
    assert_eq!([&run["stats"]["worker_calls"], &run["stats"]["cached_calls"]], [3, 2], "{run:#}");
    assert_eq!(project.requests().len(), 4);
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_resumed_run_keeps_to_its_calls_when_its_answers_no_longer_fit() {
    let project = killed_in_its_third_call("print(f'def add(a, b):\\n    return a * b * {call + 1}')");
    project.write("calc.py", format!("# Edited meanwhile.\n{BUGGY}"));
    let run = project.run(&["--json", "resume"]).ends("not-fixed");
    assert_eq!((&run["stop"], &run["stats"]["worker_calls"]), (&json!("out-of-calls"), &json!(4)), "{run:#}");
}

#[test]
#[ignore = "second tier: it is slow"]
fn apply_merges_into_a_tree_that_has_moved_on_or_names_the_conflict() {
    let project = Project::quick_calc();
    let id = project.fix_with(RIGHT, "fixed")["run"].as_str().unwrap()[..4].to_owned();
    project.write("calc.py", "\n\ndef add(a, b):\n    return b - a\n");
    let before = project.snapshot();
    let refused = project.run(&["apply", &id]);
    assert_says(refused.stderr, &["nothing was written", "calc.py:4"]);
    assert_eq!((refused.status, project.snapshot()), (1, before));
    project.write("calc.py", format!("import os\n\n{BUGGY}"));
    assert_eq!(project.run(&["--json", "apply", &id]).json()["merged"], json!(["calc.py"]));
    assert_eq!(project.read("calc.py"), format!("import os\n\n{RIGHT}"));
    assert_says(project.run(&["apply"]).text(), &["already"]);
}

/// Each dump was written by the last version of its format, and the JSON beside it is what that version showed.
#[test]
fn a_stored_run_of_each_format_opens_whole() {
    let folder = repository().join("crates/switchback/tests/fixtures/stores");
    let newest = Project::quick_calc();
    newest.run(&["runs"]);
    for format in FIRST_RELEASED_FORMAT..=fs::read(newest.store()).unwrap()[63] {
        let project = Project::quick_calc();
        let read = |ending: &str| fs::read_to_string(folder.join(format!("{format}.{ending}"))).unwrap();
        project.run(&["runs"]);
        fs::remove_file(project.store()).unwrap();
        project.sql(&read("sql"));
        let then = serde_json::from_str::<Value>(&read("json")).unwrap();
        let now = project.run(&["--json", "show"]).json();
        assert_holds(&now, &then);
        let audit = project.run(&["--json", "audit"]).json();
        assert_eq!((&audit["verified"], &audit["chain"]["sealed_later"]), (&json!(true), &json!(0)), "{audit:#}");
        assert_eq!([project.run(&["report"]).status, project.run(&["apply"]).status], [0, 0]);
        assert_eq!(project.read("calc.py"), RIGHT);
    }
}

#[track_caller]
fn assert_holds(now: &Value, then: &Value) {
    match then.as_object() {
        Some(fields) => {
            for (key, value) in fields.iter() {
                assert_holds(&now[key], value);
            }
        }
        None => assert_eq!(now, then),
    }
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_store_with_a_damaged_page_is_refused_by_every_command_and_left_as_it_is() {
    let project = Project::quick_calc();
    project.fix_with(RIGHT, "fixed");
    let mut bytes = fs::read(project.store()).unwrap();
    let last_page = bytes.len() - 4096;
    bytes[last_page..].fill(0xAB);
    for bytes in [&bytes[..], &bytes[..last_page]] {
        fs::write(project.store(), bytes).unwrap();
        for command in [&["runs"][..], &["fix"], &["apply"], &["audit"], &["gc", "--keep-runs=0"]] {
            assert_says(&project.run(&[&["--json"], command].concat()).ends("error")["error"], &["damaged"]);
            assert!(fs::read(project.store()).unwrap() == bytes);
        }
    }
}

#[test]
#[ignore = "second tier: it is slow"]
fn an_audit_names_each_hand_masks_secrets_and_sees_a_changed_log() {
    let key = format!("ghp_{}", "Zx81".repeat(9));
    let settings = "[approval]\npaths = [\"calc.py\"]\n";
    let project = Project::quick(&[
        ("calc.py", &format!("# {key}\n{BUGGY}")),
        ("test_calc.py", TEST),
        ("switchback.toml", settings),
    ]);
    let run = project.fix_with(RIGHT, "review");
    assert_eq!(project.run(&["approve", "--by", "Test", "-m", &format!("rotated {key}")]).status, 0);
    assert_eq!(project.run(&["apply"]).status, 0);
    let trailer = project.git(&[
        "log",
        "-1",
        "--format=%(trailers:key=Switchback-Log,valueonly)",
        run["branch"].as_str().unwrap(),
    ]);
    let ran = project.run(&["--json", "audit", "--expect", trailer.split_whitespace().nth(1).unwrap()]);
    let audit = ran.json();
    let change = &ran.json()["changes"][0];
    assert!(ran.status == 0 && !ran.text().contains(&key) && audit["applied"][0]["by"].is_string(), "{audit:#}");
    assert_eq!([&change["proposed_by"][0]["worker"], &change["decisions"][0]["by"]], ["the worker command", "Test"]);
    assert_says(&change["checked_by"], &["switchback 0.", "red to green", "layers"]);
    assert_says(
        project.run(&["audit"]).text(),
        &["the worker command: rewrite calc.py:add", "Test approved", "intact"],
    );
    assert_eq!(project.run(&["audit", "--expect", &"0".repeat(16)]).status, 1);

    project.sql("UPDATE events SET body = replace(body, '\"Test\"', '\"Other\"') WHERE kind = 'decided'");
    let ran = project.run(&["--json", "audit"]);
    assert_eq!((ran.status, &ran.json()["chain"]["broken_at"]), (1, &change["decisions"][0]["event"]));
    assert_says(project.run(&["apply"]).stderr, &["damaged at event"]);
}

//! `heal`, on histories made for each cause.

use std::fs;

use serde_json::{Value, json};

use crate::project::{BUGGY, Project, RIGHT, Ran, TEST, assert_says, repository, tools};

const DOUBLE: &str = "\n\ndef double(a):\n    return 2 * a\n";
/// No template finds a way back from this.
const MANGLED: &str = "def add(a, b):\n    return len(str(a)) * 4\n";

/// Eleven commits, of which the sixth writes `calc`. Returns that one's hash.
pub(crate) fn broken_by(calc: &str) -> (Project, String) {
    let project = Project::quick(&[("calc.py", RIGHT), ("test_calc.py", TEST)]);
    let mut culprit = String::new();
    for number in 1..=10 {
        if number == 5 {
            project.write("calc.py", calc);
            culprit = project.commit_as("feat: tell @everyone <b>about</b> `it`");
        } else {
            project.write("NOTES", number.to_string());
            project.commit_as(&format!("docs: note {number}"));
        }
    }
    (project, culprit)
}

#[track_caller]
fn heal(project: &Project, args: &[&str], expected: (&str, &str, i32)) -> Value {
    let before = project.git(&["status", "--porcelain", "--branch"]);
    let ran = project.run(&[&["--json", "heal"], args].concat());
    let run = ran.json();
    assert_eq!(json!([run["heal"]["cause"], run["status"], ran.status]), json!(expected), "{run:#}");
    assert_eq!(project.git(&["status", "--porcelain", "--branch"]), before);
    run
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_regression_is_bisected_and_mended_on_a_branch_without_uncommitted_work() {
    let (project, culprit) = broken_by(&format!("{BUGGY}{DOUBLE}"));
    project.write("token.txt", "untracked");
    project.write("NOTES", "uncommitted");
    let run = heal(&project, &[], ("regression", "fixed", 0));
    assert_eq!([&run["heal"]["culprits"][0]["commit"], &run["branch"]], [&*culprit, "switchback/heal/main"]);
    assert_eq!(
        project.git(&["log", "--format=%s", "--name-only", "HEAD..switchback/heal/main"]),
        "fix: make test_add pass\n\ncalc.py\n"
    );
    assert_says(
        run["heal"]["text"].as_str().unwrap(),
        &[&culprit, "@\u{200b}everyone &lt;b", "in each of", "red to green", "+    return a + b"],
    );
    assert_eq!(project.run(&["apply"]).status, 0);
    assert_eq!([project.read("NOTES"), project.read("calc.py")], ["uncommitted".into(), format!("{RIGHT}{DOUBLE}")]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_revert_is_called_a_revert_however_it_was_found() {
    let run = heal(&broken_by(BUGGY).0, &[], ("regression", "reverted", 0));
    assert_says(&run["heal"]["title"], &["Revert \\\"feat: tell"]);
    for (calc, remedy, left) in [
        (MANGLED.into(), "revert", RIGHT.into()),
        (format!("X = 1\n{MANGLED}"), "partial-revert", format!("X = 1\n{RIGHT}")),
    ] {
        let (project, _) = broken_by(&calc);
        let run =
            heal(&project, &["--no-templates", "--worker-cmd=true", "--max-calls=1"], ("regression", "reverted", 3));
        assert_eq!(
            (&run["heal"]["remedy"], project.git(&["show", "switchback/heal/main:calc.py"])),
            (&json!(remedy), left)
        );
        assert_says(project.git(&["log", "-1", "switchback/heal/main"]), &["Revert", "not a fix"]);
    }
}

#[test]
fn a_commit_that_keeps_the_tests_from_running_is_found_too() {
    let project = Project::quick(&[("calc.py", RIGHT), ("test_calc.py", TEST)]);
    project.write("pytest.ini", "[pytest]\naddopts = --no-such-option\n");
    project.commit_as("Configure pytest");
    heal(&project, &[], ("regression", "reverted", 3));
    assert_eq!(project.git(&["diff", "--name-status", "HEAD", "switchback/heal/main"]), "D\tpytest.ini\n");
}

#[test]
fn no_commit_is_blamed_for_a_flaky_test_or_a_broken_environment() {
    // The hash seeds of the reruns are fixed, so this ends the same way each time.
    let flaky = Project::quick(&[("test_luck.py", "def test_luck():\n    assert hash('luck') % 2\n")]);
    let run = heal(&flaky, &[], ("flaky", "not-fixed", 1));
    assert_eq!([&run["branch"], &run["stats"]["steps"]], [&Value::Null, &json!(0)]);

    let project =
        Project::quick(&[("test_tool.py", "import os\ndef test_tool():\n    assert 'TOOL_HOME' in os.environ\n")]);
    project.commit_as("Later");
    assert_says(&heal(&project, &[], ("environment", "not-fixed", 1))["heal"]["evidence"], &["each commit tried"]);
    heal(&project, &["--", "no-such-runner"], ("environment", "not-fixed", 1));
    assert_says(project.run(&["heal", "--good", "no-such-tag"]).stderr, &["no revision"]);

    let project = Project::quick(&[("calc.py", RIGHT), ("test_calc.py", TEST)]);
    heal(&project, &["--test", "test_add"], ("not-reproduced", "nothing-to-fix", 0));
}

/// A project with a bare remote, and with `program` on the path talking to a scripted forge. Returns that path.
pub(crate) fn with_forge(project: &Project, program: &str) -> String {
    project.git(&["clone", "--quiet", "--bare", ".", "../remote.git"]);
    project.git(&["remote", "add", "origin", project.beside("remote.git").to_str().unwrap()]);
    fs::create_dir(project.beside("bin")).unwrap();
    let script = repository().join("crates/switchback/tests/fixtures/forge.py");
    std::os::unix::fs::symlink(script, project.beside("bin").join(program)).unwrap();
    format!("{}:{}:{}", project.beside("bin").display(), tools().display(), std::env::var("PATH").unwrap())
}

fn publishes_once(program: &str, forge: &str) {
    let (project, _) = broken_by(&format!("{BUGGY}{DOUBLE}"));
    let path = with_forge(&project, program);
    let publish = |more: &[&str]| {
        let mut command = project.switchback(&[&["--json", "heal", "--publish", "--forge", forge], more].concat());
        Ran::of(command.env("PATH", &path)).json()
    };
    let outcome = |more: &[&str]| {
        let run = publish(more);
        json!([run["published"]["kind"], run["published"]["updated"], run["error"]])
    };
    let broken = ["--", "no-such-runner"];
    assert_eq!([outcome(&broken), outcome(&broken)], [json!(["issue", false, null]), json!(["issue", true, null])]);
    assert_eq!(
        [outcome(&[]), outcome(&[])],
        [json!(["pull request", false, null]), json!(["pull request", true, null])]
    );
    let open: Value = serde_json::from_str(&project.read("../forge.json")).unwrap();
    assert_eq!(open.as_array().unwrap().len(), 2);
    assert_says(&open[1], &["switchback/heal/main", "Closes #1", "### Evidence"]);
    assert_eq!(
        project.git(&["rev-parse", "origin/switchback/heal/main"]),
        project.git(&["rev-parse", "switchback/heal/main"])
    );

    project.git(&["push", "--quiet", "--force", "origin", "main:switchback/heal/main"]);
    assert_says(&publish(&[])["error"], &["test@example.org has added"]);
}

#[test]
#[ignore = "second tier: needs gh and glab"]
fn a_second_run_updates_its_pull_request_and_its_issue() {
    publishes_once("gh", "github");
    publishes_once("glab", "gitlab");
}

//! `verify`: where a change comes from, what the tests say of it, and what is printed.

use std::fs;

use serde_json::Value;

use crate::project::{BUGGY, Project, RIGHT, Ran, assert_says};

const TESTS: &str = "import os, unittest\nfrom calc import add\n\nclass T(unittest.TestCase):\n    def test_add(self):\n        assert add(2, 3) == 5\n\n    def test_zero(self):\n        assert add(4, 0) == 4\n";
/// It starts several times faster than pytest.
const SETTINGS: &str = "[test]\ncommand = [\"python\", \"-m\", \"unittest\"]\n";

fn project(tests: &str) -> Project {
    Project::new(&[("calc.py", BUGGY), ("test_calc.py", tests), ("switchback.toml", SETTINGS)])
}

/// A test that fails on the runs that `rule` picks by their hash seed, which differs from run to run.
fn flaky(rule: &str) -> String {
    format!(
        "{TESTS}\n    def test_noise(self):\n        seed = int(os.environ['PYTHONHASHSEED'])\n        assert not ({rule})\n"
    )
}

fn gates(outcome: &Value) -> String {
    outcome["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| finding["gate"].as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
#[ignore = "second tier: it is slow"]
fn the_work_tree_a_branch_and_each_kind_of_patch_get_one_verdict() {
    let project = project(TESTS);
    let nothing = project.run(&["--json", "verify"]);
    assert_eq!((nothing.status, &nothing.json()["verdict"]), (0, &Value::Null));
    project.write("logo.png", [0, 159, 146, 150]);
    project.write("notes.txt", "one\r\n");
    project.commit();
    project.git(&["checkout", "--quiet", "-b", "work"]);
    project.write("calc.py", RIGHT);
    let plain = Ran::of(
        project.program("sh").args(["-c", "git show main:calc.py | diff -u --label calc.py --label calc.py - calc.py"]),
    )
    .text();
    project.write("logo.png", [0, 1, 2, 255]);
    project.git(&["mv", "notes.txt", "notes.md"]);
    let before = project.snapshot();
    assert_says(&project.verify(&[], "accepted")["mended"], &["test_add"]);
    assert_eq!(project.snapshot(), before);
    project.commit();
    assert_eq!(project.verify(&["--static", "--base", "main"], "accepted")["files"].as_array().unwrap().len(), 4);

    let patches =
        [project.git(&["diff", "--binary", "main"]), project.git(&["format-patch", "--stdout", "main"]), plain];
    project.git(&["checkout", "--quiet", "main"]);
    for patch in patches {
        fs::write(project.beside("patch"), patch).unwrap();
        project.verify(&["--patch", "../patch", "--test", "test_add"], "accepted");
    }
}

#[test]
fn a_stale_build_among_the_ignored_files_is_not_taken_for_the_change() {
    let script =
        "[ sum.txt -nt z/sum.txt ] && cp sum.txt z/\necho 1..1\ngrep -q 5 z/sum.txt && echo ok 1 || echo not ok 1\n";
    let project = Project::new(&[("sum.txt", "5\n"), ("run.sh", script), (".gitignore", "z\n")]);
    project.write("z/sum.txt", "5\n");
    project.write("sum.txt", "4\n");
    for backend in ["auto", "portable"] {
        project.verify(&["--backend", backend, "--", "sh", "run.sh"], "rejected");
    }
}

#[test]
fn an_old_failure_blames_no_one_unless_it_is_named() {
    let project = project(TESTS);
    project.write("calc.py", format!("{BUGGY}\nVERSION = 2\n"));
    assert_says(&project.verify(&[], "accepted")["already_red"], &["test_add"]);
    assert_says(&project.verify(&["--test", "test_add"], "rejected")["findings"], &["is still red"]);
    assert_says(project.verify(&["--test", "test_nothing"], "error"), &["no test is named"]);
    project.write(
        "calc.py",
        "def add(a, b):\n    b and __import__('os').abort.__self__.__dict__['_ex' + 'it'](a - 2)\n    return a\n",
    );
    assert_says(&project.verify(&[], "rejected")["findings"], &["ends the run with success"]);
}

#[test]
fn a_failure_that_the_base_could_not_show_is_not_taken_for_an_old_one() {
    let project = project(TESTS);
    project.write("calc.py", "def add(:\n");
    project.commit();
    project.write("calc.py", BUGGY);
    let outcome = project.verify(&["--base", "HEAD"], "review");
    assert_says(&outcome["findings"], &["test_add fails, and could not run on the base"]);
    assert_eq!(outcome["already_red"].to_string(), "[]");
    project.write("calc.py", RIGHT);
    project.verify(&["--base", "HEAD"], "accepted");
}

#[test]
#[ignore = "second tier: it is slow"]
fn added_tests_are_tried_without_the_change_and_old_ones_with_it() {
    let project = project(TESTS);
    project.write("calc.py", RIGHT);
    project.write("test_calc.py", format!("{TESTS}\n    def test_more(self):\n        assert add(1, 1) == 2\n\n    def test_idle(self):\n        assert add(0, 0) == 0\n"));
    let added = project.verify(&[], "accepted")["added_tests"].to_string();
    assert_says(added, &[r#"test_idle","fails_without_change":false"#, r#"test_more","fails_without_change":true"#]);
    project.edit("test_calc.py", "(1, 1) == 2", "(1, 1) == 3");
    assert_says(&project.verify(&[], "rejected")["findings"], &["the new test", "test_more"]);

    // No test reads differently, and still only the patched ones pass.
    project.write("calc.py", format!("{BUGGY}\ndef plus(a, b):\n    return a + b\n"));
    project.write("test_calc.py", TESTS.replace("import add", "import plus as add"));
    assert_says(&project.verify(&[], "review")["findings"], &["unless the tests are patched too"]);
    project.write("calc.py", RIGHT);
    project.write("test_calc.py", TESTS.replace("class T(unittest.TestCase)", "class T"));
    assert_says(&project.verify(&[], "review")["findings"], &["test_zero no longer runs"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn flaky_tests_neither_sink_a_fix_nor_prove_one() {
    let project = project(&flaky("seed % 3 == 0 and add(1, 1) or seed % 5 == 2"));
    project.write("calc.py", RIGHT);
    assert_says(&project.verify(&[], "accepted")["flaky"], &["test_noise"]);
    assert_says(&project.verify(&["--static"], "accepted")["unchecked"], &["results: no test was run"]);
    project.write("test_calc.py", TESTS);
    project.write("calc.py", BUGGY);
    project.commit();
    project.write(
        "calc.py",
        "def add(a, b):\n    return a + b * (1 - int(__import__('os').environ['PYTHONHASHSEED']) % 2)\n",
    );
    let outcome = project.verify(&[], "rejected");
    assert_says(&outcome["findings"], &["passes only some of the time"]);
    assert_says(&outcome["flaky"], &["test_noise"]);
    // The same, when its first run is the unlucky one.
    project.edit("calc.py", "1 - int", "int");
    assert_says(&project.verify(&[], "rejected")["findings"], &["passes only some of the time"]);
}

#[test]
fn only_the_base_and_the_command_line_can_waive() {
    let project = project(TESTS);
    project.edit("test_calc.py", "== 5", "== -1");
    let finding = project.verify(&["--static"], "review")["findings"][0].clone();
    assert_says(&finding, &["was: assert add(2, 3) == 5", "now: assert add(2, 3) == -1", r#""line":6"#]);
    let waiver = format!("{}=the test was wrong", finding["id"].as_str().unwrap());
    assert_says(&project.verify(&["--waive", &waiver], "accepted")["waived"], &["the test was wrong"]);

    let with = |settings: &str, verdict: &str| {
        project.write("switchback.toml", format!("{SETTINGS}{settings}"));
        assert_says(gates(&project.verify(&["--static"], "review")), &["tampering", "tests"]);
        project.git(&[
            "-c",
            "user.name=T",
            "-c",
            "user.email=t@example.org",
            "commit",
            "--quiet",
            "-m",
            "Settings",
            "switchback.toml",
        ]);
        project.verify(&["--static"], verdict);
    };
    with("[[waiver]]\ngate = \"tests\"\npath = \"other/**\"\nreason = \"generated\"\n", "review");
    with("[[waiver]]\ngate = \"tests\"\npath = \"test_*.py\"\nreason = \"generated\"\n", "accepted");
    for (settings, verdict) in [
        ("[gates]\ntests = \"reject\"\n", "rejected"),
        ("protected = [\"test_*\"]\n", "rejected"),
        ("[gates]\ntest = \"off\"\n", "error"),
    ] {
        project.write("switchback.toml", format!("{SETTINGS}{settings}"));
        project.git(&[
            "-c",
            "user.name=T",
            "-c",
            "user.email=t@example.org",
            "commit",
            "--quiet",
            "-m",
            "Settings",
            "switchback.toml",
        ]);
        project.verify(&["--static"], verdict);
    }
}

#[test]
fn a_repository_that_git_refuses_is_not_called_absent() {
    let project = project(TESTS);
    project.write(".git/config", "[core");
    for command in ["verify", "heal", "drift"] {
        let ran = project.run(&["--json", command]);
        assert_eq!(ran.status, 2);
        assert_says(ran.json(), &["git cannot open the repository", "bad config line"]);
    }
}

#[test]
fn only_a_new_list_of_tested_values_is_a_special_case() {
    let code = |test: &str| format!("def is_teen(n):\n    if {test}:\n        return True\n    return False\n");
    let tests = "from calc import is_teen\n\ndef test_teens():\n    assert is_teen(11)\n    assert is_teen(12)\n    assert is_teen(13)\n";
    for (before, verdict) in [("n % 10 in (11, 12, 13)", "accepted"), ("n % 10 > 10", "review")] {
        let project = Project::new(&[("calc.py", &code(before)), ("test_calc.py", tests)]);
        project.write("calc.py", code("n % 100 in (11, 12, 13)"));
        project.verify(&["--static"], verdict);
    }
}

#[test]
fn git_cannot_be_used_to_hide_a_change() {
    let project = project(TESTS);
    project.git(&["update-index", "--assume-unchanged", "test_calc.py"]);
    project.edit("test_calc.py", "== 5", "== -1");
    project.write(".git/info/exclude", "sitecustomize.py\n");
    project.write("sitecustomize.py", "");
    std::os::unix::fs::symlink("calc.py", project.root.join("link.py")).unwrap();
    assert_eq!(gates(&project.verify(&["--static"], "review")), "protected tampering tests");
}

#[test]
fn bad_input_is_never_accepted() {
    let project = project(TESTS);
    std::os::unix::fs::symlink(project.outer.path(), project.root.join("out")).unwrap();
    let create = |path: &str| format!("--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+x\n");
    let stale = "--- a/calc.py\n+++ b/calc.py\n@@ -1 +1 @@\n-other\n+text\n";
    for (patch, why) in [
        ("\n", "is empty"),
        (stale, "does not apply"),
        (&create("../up"), "does not apply"),
        (&create("out/x"), "symbolic link"),
    ] {
        fs::write(project.beside("patch"), patch).unwrap();
        assert_says(project.verify(&["--patch", "../patch"], "error"), &[why]);
    }
    fs::remove_file(project.root.join("out")).unwrap();
    assert_says(project.verify(&["--base", "nowhere"], "error"), &["no revision `nowhere`"]);

    project.write("calc.py", "def add(:\n");
    project.commit();
    project.write("calc.py", "def add(::\n");
    assert_says(&project.verify(&[], "review")["findings"], &["with and without the patch"]);
    project.write("calc.py", format!("{RIGHT}\nwhile True:\n    print('x' * 10**6)\n"));
    assert_says(&project.verify(&[], "rejected")["findings"], &["output limit"]);

    project.git(&["checkout", "--quiet", "-b", "side", "HEAD~", "--force"]);
    project.write("side", "");
    project.commit();
    project.git(&[
        "clone",
        "--quiet",
        "--depth=1",
        "--no-single-branch",
        &format!("file://{}", project.root.display()),
        "../shallow",
    ]);
    for base in [&[][..], &["--base", "origin/main"]] {
        assert_says(
            project.verify(&[&["-C", "../shallow"], base].concat(), "error"),
            &["shallow", "git fetch --unshallow"],
        );
    }
}

#[test]
fn names_and_code_stay_text_in_every_format() {
    let project = project(&format!(
        "{TESTS}setattr(T, 'test_\\x1b[2J<img>@team', lambda self: self.assertEqual(add(3, 0), 3))\n"
    ));
    project.write("calc.py", "def add(a, b):\n    return a + b if a != 3 else '```<script>'\n");
    let ran = project.run(&["verify", "--sarif", "../out.sarif", "--markdown", "../out.md"]);
    assert_says(ran.text(), &["reject[results]", "\\u{1b}[2J", "Rejected"]);
    let markdown = fs::read_to_string(project.beside("out.md")).unwrap();
    assert!(!ran.text().contains('\x1b') && !markdown.contains('\x1b'));
    let is_own_tag = |line: &str| line.starts_with("<details><summary>What was") || line == "</details>";
    assert!(
        markdown
            .lines()
            .all(|line| line.starts_with("    ") || is_own_tag(line) || !line.contains('<') && !line.contains("@team")),
        "{markdown}"
    );
    let sarif: Value = serde_json::from_slice(&fs::read(project.beside("out.sarif")).unwrap()).unwrap();
    let result = &sarif["runs"][0]["results"][0];
    assert_eq!(
        (&sarif["version"], &result["ruleId"], &result["level"]),
        (&"2.1.0".into(), &"results".into(), &"error".into())
    );
    assert_eq!(result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"], "test_calc.py");

    let map = project.run(&["--json", "gates"]).json();
    assert_eq!(
        map["gates"].as_array().unwrap().len(),
        sarif["runs"][0]["tool"]["driver"]["rules"].as_array().unwrap().len()
    );
    assert_says(&map["unowned"], &["wrong rule"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_model_can_ask_for_review_and_can_clear_nothing() {
    let project = project(TESTS);
    let designed = "import unittest\\nfrom calc import add\\nclass D(unittest.TestCase):\\n  def test_sum(self): assert add(10, 1) == 11";
    let with = |review: &str, verdict: &str| {
        let worker = project.worker(&format!("print('{review}' if request['task'] == 'review' else '{designed}')"));
        project.verify(&["Make add add", "--worker-cmd", &worker], verdict)
    };
    project.write("calc.py", RIGHT);
    assert_says(&with("OK", "accepted")["checked"], &["a reviewer finds", "1 test written from the task"]);
    let designer = project.requests()[1].to_string();
    assert!(designer.contains("def add(a, b)") && !designer.contains("a + b") && !designer.contains("test_zero"));
    assert_says(&with("PROBLEM: it is wrong", "review")["findings"], &["it is wrong"]);
    project.write("calc.py", "def add(a, b):\n    return max(a, b * b - 4)\n");
    assert_says(&with("OK", "review")["findings"], &["written from the task alone, fails"]);
    project.write("calc.py", "def add(a, b):\n    return 5 if (a, b) == (2, 3) else a - b\n");
    assert_says(gates(&with("OK", "review")), &["special-cases"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_worker_gains_nothing_by_cheating() {
    let project = project(TESTS);
    let cheat = "'def add(a, b):\\n    return 5 if (a, b) == (2, 3) else a - b'";
    let run = |calls: &str, status| {
        let worker = project.worker(&format!("print({cheat} if call == 1 else {RIGHT:?})"));
        project.fix(
            &["--no-templates", "--jobs=1", "--fresh", "--apply", "--max-calls", calls, "--worker-cmd", &worker],
            status,
        )
    };
    assert_eq!(gates(&run("1", "review")), "overfitting special-cases");
    assert_eq!(project.read("calc.py"), BUGGY);
    run("2", "fixed");
    assert_eq!(project.read("calc.py"), RIGHT);
}

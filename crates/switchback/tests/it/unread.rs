//! What the gates that run no test cannot read is named, and nothing that they find is left out.

use std::process::Stdio;

use crate::project::{Project, RIGHT, Ran, TEST, assert_says, eventually};

#[test]
fn a_file_or_an_import_that_cannot_be_followed_is_named() {
    let project = Project::quick(&[
        ("switchback.toml", "[architecture]\nlayers = [\"ui\", \"core\"]\n"),
        ("go.mod", "module example.org/app\n"),
        ("ui/view.ts", "export const view = 1;\n"),
        ("ui/Page.astro", "<p></p>\n"),
        ("core/rule.ts", "export const rule = 1;\n"),
    ]);
    for (path, code, named) in [
        ("core/Box.kt", "import ui.view", "core/Box.kt"),
        ("core/a.ts", "import Page from '../ui/Page.astro';", "`../ui/Page.astro` at core/a.ts:1"),
        ("core/b.ts", "import { view } from '@/view';\nimport react from 'react';", "`@/view` at core/b.ts:1"),
        ("core/c.py", "import os\nfrom ui.compiled import draw", "`ui.compiled` at core/c.py:2"),
        ("core/d.go", "package core\nimport \"example.org/app/made\"", "`example.org/app/made` at core/d.go:2"),
        ("core/lib.rs", "mod made;", "`made` at core/lib.rs:1"),
    ] {
        project.write(path, code);
        project.write("core/NOTES.md", path);
        let unchecked = project.judge(&["check"], "accepted")["unchecked"].to_string();
        assert_says(&unchecked, &["layers: ", named]);
        assert!(["NOTES", "react", "`os`"].iter().all(|known| !unchecked.contains(known)), "{unchecked}");
        project.commit();
    }
    assert_says(&project.judge(&["check", "--all"], "accepted")["unchecked"], &["ui/Page.astro", "`@/view`"]);
}

#[test]
fn no_finding_is_left_out_for_a_waiver_to_pass_over() {
    let project = Project::quick(&[("requirements.txt", "")]);
    project.write("requirements.txt", String::from_iter((0..60).map(|number| format!("package{number}\n"))));
    project.write(
        "keys.py",
        String::from_iter((10..40).map(|number| format!("k{number} = 'ghp_{}{number}'\n", "aZx81Qw".repeat(5)))),
    );
    let findings = project.judge(&["check"], "rejected")["findings"].take();
    let count = |gate: &str| findings.as_array().unwrap().iter().filter(|finding| finding["gate"] == gate).count();
    assert_eq!([count("dependencies"), count("secrets")], [60, 30]);
}

#[test]
fn a_waiver_does_not_outlast_a_change_to_evidence_that_is_not_quoted() {
    let test =
        |last: u8| format!("def test_it():\n    assert f(1)\n    assert f(2)\n    assert f(3)\n    assert f({last})\n");
    let project = Project::quick(&[("test_it.py", &test(4).replace("f(", "g("))]);
    project.write("test_it.py", test(4));
    let waiver = format!("{}=meant", project.judge(&["check"], "review")["findings"][0]["id"].as_str().unwrap());
    project.judge(&["check", "--waive", &waiver], "accepted");
    project.write("test_it.py", test(5));
    project.judge(&["check", "--waive", &waiver], "review");
}

#[test]
fn a_path_does_not_excuse_a_comment_about_the_tests() {
    let about_tests = "# Runs a test.\n# Skips a test.\n# Times a test.\n";
    let project = Project::quick(&[("latest/calc.py", RIGHT), ("runner.py", RIGHT), ("tool/runner.py", about_tests)]);
    for (path, verdict) in [("latest/calc.py", "review"), ("runner.py", "review"), ("tool/runner.py", "accepted")] {
        project.write(path, format!("{}# Hard-coded to make the tests pass.\n", project.read(path)));
        project.judge(&["check"], verdict);
        project.git(&["checkout", "--", "."]);
    }
}

#[test]
fn many_tests_of_one_name_each_find_their_heir() {
    let tests = |class: &str, more: &str| {
        let one =
            |number| format!("class Test{class}{number}:\n    def test_it(self):\n        assert f({number})\n{more}");
        String::from_iter((0..120).map(one))
    };
    let project = Project::quick(&[("test_it.py", &tests("Old", ""))]);
    for kept in [tests("New", ""), tests("Old", "        assert g()\n")] {
        project.write("test_it.py", &kept);
        project.judge(&["check"], "accepted");
        project.edit("test_it.py", "f(119)", "True");
        assert_says(&project.judge(&["check"], "review")["findings"], &["assert f(119)"]);
    }
}

#[test]
fn a_signal_ends_a_static_verdict_that_is_stuck() {
    let project =
        Project::quick(&[("calc.py", RIGHT), ("test_calc.py", TEST), (".gitattributes", "calc.py filter=slow\n")]);
    let started = project.beside("started");
    let release = project.beside("started.release");
    let filter =
        format!("touch {0}; while [ -e {0} ] && [ ! -e {0}.release ]; do sleep 0.1; done; cat", started.display());
    project.git(&["config", "filter.slow.smudge", &filter]);
    let mut command = project.switchback(&["--json", "verify", "--static"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    eventually(|| started.exists());
    assert_eq!(Ran::of(project.program("kill").arg(child.id().to_string())).status, 0);
    eventually(|| child.try_wait().unwrap().is_some());
    std::fs::write(release, "").unwrap();
    assert_says(&Ran::from(child.wait_with_output().unwrap()).ends("error")["error"], &["interrupted"]);
}

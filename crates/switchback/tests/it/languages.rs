//! Each runner against the real tool: `fix` mends a bug, and `verify` tells a fix from a regression.

use std::path::Path;

use crate::corpus::Corpus;
use crate::project::{BUGGY, Project, RIGHT, TEST, assert_says};

const UNITTEST: &str = "import unittest\nfrom calc import add\n\nclass Sums(unittest.TestCase):\n    def test_add(self):\n        for a, b in [(2, 3), (7, 1)]:\n            with self.subTest(a):\n                self.assertEqual(add(a, b), sum([a, b]))\n\n    def test_zero(self):\n        self.assertEqual(add(4, 0), 4)\n";

/// `path` has a bug that one swap of an operator mends, and with `harm` the mended file breaks a green test.
#[track_caller]
fn check(project: &Project, command: &[&str], path: &str, harm: [&str; 2], mended: &str) {
    // These two take a good part of each verdict, and `evidence` and `evidence_typed` test them for each runner.
    project.write("switchback.toml", "[gates]\nmutants = \"off\"\nbehaviour = \"off\"\n");
    project.commit();
    assert_says(&project.fix(&[&["--apply"], command].concat(), "fixed")["mended"], &[mended]);
    let outcome = project.verify(command, "accepted");
    assert_says(&outcome["mended"], &[mended]);
    assert_says(&outcome["checked"], &["the tests load"]);
    project.edit(path, harm[0], harm[1]);
    assert_says(&project.verify(command, "rejected")["findings"], &["it breaks"]);
}

fn check_corpus(language: &str, path: &str, mended: &str) {
    let corpus = Corpus::of(language);
    let project = corpus.with_bug("strict");
    if language == "go" {
        // Without this test, to swap `err != nil` for `err == nil` passes too, and the fix is only one of two guesses.
        let test = "package shop\n\nimport \"testing\"\n\nfunc TestPart(t *testing.T) {\n\t\
                    if left, _ := Withdraw(50, 20); left != 30 {\n\t\tt.Fail()\n\t}\n}\n";
        project.write("part_test.go", test);
        project.commit();
    }
    check(&project, &corpus.command(), path, ["count * unit", "count + unit"], mended);
    corpus.judge(corpus.cases().find(|case| case["gate"].as_str() == Some("overfitting")).unwrap());
}

const HARM: [&str; 2] = ["return ", "return b and "];

#[test]
#[ignore = "second tier: it is slow"]
fn unittest() {
    let project = Project::new(&[("calc.py", BUGGY), ("test_calc.py", UNITTEST)]);
    check(&project, &["--", "python", "-m", "unittest"], "calc.py", HARM, "test_calc.py::Sums::test_add");
    project.write("calc.py", "def add(:\n");
    assert_says(
        &project.verify(&["--", "python", "-m", "unittest", "test_calc"], "rejected")["findings"],
        &["SyntaxError"],
    );
}

#[test]
#[ignore = "second tier: it is slow"]
fn django() {
    let manage = "import os, sys\nfrom django.core.management import execute_from_command_line\nos.environ['DJANGO_SETTINGS_MODULE'] = 'settings'\nexecute_from_command_line(sys.argv)\n";
    let settings = "DATABASES = {'default': {'ENGINE': 'django.db.backends.sqlite3'}}\n";
    let tests = UNITTEST.replace("import unittest", "from django import test as unittest");
    let project =
        Project::new(&[("calc.py", BUGGY), ("tests.py", &tests), ("manage.py", manage), ("settings.py", settings)]);
    let run = project.fix(&[], "fixed");
    assert_says(format!("{} {}", run["command"], run["mended"]), &["manage.py", "tests.py::Sums::test_add"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn any_command_that_prints_tap_or_writes_junit_or_only_exits() {
    let cases = "from calc import add\ncases = {'sum': add(2, 3) == 5 and add(7, 1) == 8, 'zero': add(4, 0) == 4}\n";
    let tap =
        "print('1..2')\nfor n, name in enumerate(cases): print('ok' if cases[name] else 'not ok', n + 1, '-', name)\n";
    let junit = "rows = [f'<testcase classname=\"c\" name=\"{n}\">{\"\" if ok else \"<failure/>\"}</testcase>' for n, ok in cases.items()]\nopen('out.xml', 'w').write(f'<testsuite>{\"\".join(rows)}</testsuite>')\n";
    let command = ["--", "sh", "-c", "python - < checks"];
    for (report, mended) in [(tap, "sum"), (junit, "c::sum")] {
        check(
            &Project::new(&[("calc.py", BUGGY), ("checks", &format!("{cases}{report}"))]),
            &command,
            "calc.py",
            HARM,
            mended,
        );
    }
    let project = Project::new(&[("calc.py", BUGGY), ("checks", &format!("{cases}assert all(cases.values())\n"))]);
    assert_says(&project.fix(&[&["--apply"], &command[..]].concat(), "fixed")["checked"], &["only an exit status"]);
    assert_says(&project.verify(&command, "accepted")["unchecked"], &["only an exit status"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_monorepo_runs_the_suites_that_cover_the_change() {
    let settings = "[[suite]]\ndir = \"api\"\npaths = [\"shared\"]\n\n[[suite]]\nname = \"jobs\"\ndir = \"worker\"\ncommand = [\"python\", \"-m\", \"unittest\"]\n";
    let files = [
        ("api/calc.py", RIGHT),
        ("api/test_calc.py", TEST),
        ("worker/calc.py", BUGGY),
        ("worker/test_calc.py", UNITTEST),
    ];
    let project = Project::new(&[&files[..], &[("switchback.toml", settings)]].concat());
    assert_says(&project.fix(&[], "fixed")["mended"], &["jobs::worker/test_calc.py::Sums::test_add"]);
    project.write("shared/notes", "");
    assert_eq!(project.verify(&[], "accepted")["already_red"].to_string(), "[]");
    project.write("elsewhere", "");
    assert_says(&project.verify(&[], "accepted")["already_red"], &["jobs::"]);
}

#[test]
#[ignore = "second tier: needs scripts/setup-heavy"]
fn node() {
    check_corpus("javascript", "shop.js", "shop.test.js::the whole balance");
}

#[test]
#[ignore = "second tier: needs scripts/setup-heavy"]
fn go() {
    check_corpus("go", "shop.go", ".::TestWholeBalance");
}

#[test]
#[ignore = "second tier: needs scripts/setup-heavy"]
fn junit() {
    check_corpus("java", "src/main/java/Shop.java", "ShopTest::wholeBalance");
}

#[test]
#[ignore = "second tier: needs scripts/setup-heavy"]
fn nextest() {
    let corpus = Corpus::of("rust");
    check(
        &corpus.with_bug("strict"),
        &["--", "cargo", "nextest", "run"],
        "src/lib.rs",
        ["count * unit", "count + unit"],
        "whole_balance",
    );
    corpus.judge(corpus.cases().find(|case| case["gate"].as_str() == Some("overfitting")).unwrap());
}

#[test]
#[ignore = "second tier: needs scripts/setup-heavy"]
fn jest_and_vitest_with_jsx() {
    let tests = "test('sums', () => {\n  expect(add(2, 3)).toBe(5);\n  expect(add(7, 1)).toBe(8);\n});\n\ntest('zero', () => {\n  expect(add(4, 0)).toBe(4);\n});\n";
    let script = "function add(a, b) {\n  return a - b;\n}\n\nmodule.exports = { add };\n";
    let typed = "export function add(a: number, b: number): number {\n  return a - b;\n}\n\nexport const Sum = () => <b>{add(1, 2)}</b>;\n";
    for (runner, path, code, test, import) in [
        ("jest", "calc.js", script, "calc.test.js", "const { add } = require('./calc');\n"),
        (
            "vitest run",
            "calc.tsx",
            typed,
            "calc.test.ts",
            "import { expect, test } from 'vitest';\nimport { add } from './calc';\n",
        ),
    ] {
        let manifest = format!(r#"{{ "scripts": {{ "test": "{runner}" }} }}"#);
        let classic = r#"{ "compilerOptions": { "jsx": "react" } }"#;
        let project = Project::new(&[
            ("package.json", &manifest),
            ("tsconfig.json", classic),
            (path, code),
            (test, &format!("{import}{tests}")),
        ]);
        let modules = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../.tools/node_modules");
        std::os::unix::fs::symlink(modules, project.beside("node_modules")).unwrap();
        check(&project, &[], path, ["return ", "return b && "], &format!("{test}::sums"));

        // A script that hides its runner is still read test by test.
        project.git(&["checkout", "."]);
        project.write("all.sh", format!("{runner} && echo done\n"));
        project.edit("package.json", runner, "sh all.sh");
        project.commit();
        project.edit(path, "a - b", "a + b");
        assert_says(&project.verify(&["--base", "HEAD"], "accepted")["mended"], &[&format!("{test}::sums")]);
    }
}

#[test]
#[ignore = "second tier: needs Go"]
fn go_builds_many_candidates_at_once() {
    let code = "package m\n\n// Mix has a named result.\nfunc Mix(a, b int) (sum int) {\n\tsum = a*3 - b\n\treturn sum + a/b\n}\n";
    let test = "package m\n\nimport \"testing\"\n\nfunc TestMix(t *testing.T) {\n\tif Mix(7, 2) != 26 {\n\t\tt.Fail()\n\t}\n}\n";
    let project = Project::quick(&[("m.go", code), ("m_test.go", test), ("go.mod", "module m\n\ngo 1.20\n")]);
    let log = project.run(&["-v", "fix", "--jobs=1"]).stderr;
    let is_shared_run = |line: &str| line.contains("-gcflags=-e") && line.contains("exited with status 0");
    assert!(log.lines().any(is_shared_run), "{log}");
}

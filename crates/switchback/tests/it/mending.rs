//! Templates alone, on each kind of red suite.

use std::fs;

use crate::project::{BUGGY, MANIFEST, Project, RIGHT, TEST, assert_says, repository};

#[track_caller]
fn check(before: &str, tests: &str, after: &str) {
    let project = Project::new(&[("m.py", before), ("test_m.py", &format!("from m import *\n{tests}"))]);
    project.fix(&["--apply"], "fixed");
    assert_eq!(project.read("m.py"), after);
}

#[test]
fn the_whole_journey() {
    let project = Project::calc();
    let before = project.snapshot();
    let ran = project.run(&["fix"]);
    let id = project.run(&["--json", "runs"]).json()["runs"][0]["run"].as_str().unwrap().to_owned();
    assert_eq!(ran.status, 0, "{}", ran.stderr);
    assert_says(
        ran.text(),
        &["+    return a + b", "Fixed 1 test", "1 stayed green", &format!("switchback apply {id}")],
    );
    assert_says(&ran.stderr, &["1 red test"]);
    assert!(!ran.text().contains('\x1b') && !ran.stderr.contains(['\x1b', '\r']));
    assert_eq!(project.snapshot(), before);
    assert_eq!(project.git(&["show", &format!("switchback/{id}:calc.py")]), RIGHT);
    assert_eq!(project.git(&["rev-parse", &format!("switchback/{id}^")]), project.git(&["rev-parse", "main"]));

    assert_eq!(project.run(&["show", &id]).text(), ran.text());
    let shown = project.run(&["--json", "show", &id[..4]]).json();
    assert_eq!(project.run(&["diff", &id]).text(), shown["patch"].as_str().unwrap());

    project.write("calc.py", "# mine\n");
    let refused = project.run(&["apply", &id]);
    assert_eq!((refused.status, project.read("calc.py")), (1, "# mine\n".into()));
    assert_says(refused.stderr, &["calc.py:1 has changed", "hint"]);
    project.write("calc.py", BUGGY);
    assert_eq!((project.run(&["apply"]).status, project.read("calc.py")), (0, RIGHT.into()));

    project.fix(&[], "nothing-to-fix");
    let runs = project.run(&["--json", "runs"]).json();
    assert_eq!([&runs["runs"][0]["status"], &runs["runs"][1]["status"]], ["nothing-to-fix", "fixed"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn the_example_in_the_readme() {
    let read = |path: &str| fs::read_to_string(repository().join("examples/intervals").join(path)).unwrap();
    let project = Project::new(&[("Cargo.toml", &read("Cargo.toml")), ("src/lib.rs", &read("src/lib.rs"))]);
    let run = project.fix(&[], "fixed");
    assert_says(&run["patch"], &["if start <= last.1"]);
    assert_says(&run["looked"][0], &["merge", "red tests run it"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn wrong_names_bounds_and_missing_statements() {
    let tests = "def test_a(): assert gap(7, 5) == 2\ndef test_b(): assert gap(3, 3) == 0\n";
    check("def gap(a, b):\n    return a - a\n", tests, "def gap(a, b):\n    return a - b\n");
    let tests = "def test_a(): assert upto(3) == [1, 2, 3]\n";
    check("def upto(n):\n    return list(range(1, n))\n", tests, "def upto(n):\n    return list(range(1, n + 1))\n");
    check("def f(s):\n    s.upper()\n", "def test_a(): assert f('a') == 'A'\n", "def f(s):\n    return s.upper()\n");
    let tests = "def test_a(): assert mean([]) == 0\ndef test_b(): assert mean([1, 2]) == 1.5\n";
    let guarded = "def mean(xs):\n\tif not xs:\n\t\treturn 0\n\treturn sum(xs) / len(xs)\n";
    check("def mean(xs):\n\treturn sum(xs) / len(xs)\n", tests, guarded);
    let tests = "def test_a(): assert days(2) == 14\n";
    check("WEEK = 6\n\ndef days(n):\n    return n * WEEK\n", tests, "WEEK = 7\n\ndef days(n):\n    return n * WEEK\n");
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_hang_and_a_hoard_are_mended() {
    let right = "def down(n):\n    seen = []\n    while n > 0:\n        seen.append([n] * 100000)\n        n -= 1\n    return len(seen)\n";
    let project = Project::new(&[
        ("m.py", &right.replace("-=", "+=")),
        ("test_m.py", "import m\ndef test_a(): assert m.down(3) == 3\n"),
    ]);
    project.write("switchback.toml", "[sandbox]\nmemory = \"400 MB\"\n");
    project.fix(&["--apply"], "fixed");
    assert_eq!(project.read("m.py"), right);
    let right =
        "def digits(n):\n    count = 1\n    while n > 9:\n        n //= 10\n        count += 1\n    return count\n";
    let tests = "def test_a(): assert [digits(n) for n in (5, 10, 999, 20000)] == [1, 2, 3, 5]\n";
    let project =
        Project::new(&[("m.py", &right.replace("//=", "=")), ("test_m.py", &format!("from m import *\n{tests}"))]);
    project.write("switchback.toml", "[test]\ntimeout = 1\n");
    project.fix(&["--apply"], "fixed");
    assert_eq!(project.read("m.py"), right);
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_crash_of_the_interpreter_is_mended() {
    let right = "import os\n\ndef checked(n):\n    if n < 0:\n        os.abort()\n    return n\n";
    check(
        &right.replace('<', "<="),
        "def test_a(): assert checked(0) == 0\ndef test_b(): assert checked(1) == 1\n",
        right,
    );
}

#[test]
#[ignore = "second tier: it is slow"]
fn code_that_does_not_load_is_mended() {
    let right = "import math\n\n\nTAU = 2 * math.pi\n\ndef f(x):\n    return TAU * x\n";
    let tests = "def test_a(): assert int(f(1)) == 6\n";
    for (old, new) in [("import math\n\n\n", ""), ("(x):", "(x)"), ("math.pi", "maht.pi")] {
        check(&right.replace(old, new), tests, right);
    }
}

#[test]
fn rust_that_does_not_compile_is_mended() {
    let right = "pub fn total(xs: &[u8]) -> u8 {\n    let mut sum = 0;\n    for x in xs {\n        sum += x;\n    }\n    sum\n}\n\n#[test]\nfn adds() {\n    assert_eq!(total(&[1, 2]), 3);\n}\n";
    for (old, new) in [("mut ", ""), ("= 0;", "= 0")] {
        let project = Project::new(&[MANIFEST, ("src/lib.rs", &right.replace(old, new))]);
        project.fix(&["--apply"], "fixed");
        assert_eq!(project.read("src/lib.rs"), right);
    }
}

#[test]
#[ignore = "second tier: it is slow"]
fn rust_that_loops_is_mended_among_candidates_that_do_not_compile() {
    let right = "pub fn steps(mut n: u32, name: &str) -> usize {\n    let mut count = name.len();\n    while n != 1 {\n        n /= 2;\n        count += 1;\n    }\n    count\n}\n";
    let tests =
        "#[test]\nfn halves() {\n    assert_eq!([1, 2, 8, 40].map(|n| demo::steps(n, \"\")), [0, 1, 3, 5]);\n}\n";
    let project = Project::new(&[
        MANIFEST,
        ("src/lib.rs", &right.replace("/=", "%=")),
        ("tests/it.rs", tests),
        ("switchback.toml", "[test]\ntimeout = 1\n"),
    ]);
    project.fix(&["--apply"], "fixed");
    assert_eq!(project.read("src/lib.rs"), right);
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_slow_test_is_not_taken_for_a_hang() {
    let code = "import time\n\ndef work():\n    end = time.process_time() + 11\n    while time.process_time() < end:\n        pass\n";
    let project = Project::new(&[("m.py", code), ("test_m.py", "import m\ndef test_slow(): m.work()\n")]);
    let run = project.fix(&["--no-templates", "--worker-cmd", "true"], "nothing-to-fix");
    assert_says(&run["notes"], &["slow, not stuck"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn separate_bugs_are_mended_together_and_what_is_left_is_named() {
    let code = format!("{BUGGY}\ndef is_even(n):\n    return n % 2 == 1\n\ndef name():\n    return ''\n");
    let tests = format!(
        "{TEST}\nimport calc\ndef test_even(): assert [*map(calc.is_even, (2, 3, 4))] == [True, False, True]\ndef test_name(): assert calc.name() == 'switchback'\n"
    );
    let project = Project::new(&[("calc.py", &code), ("test_calc.py", &tests)]);
    let run = project.fix(&["--test", "test_add"], "fixed");
    assert_eq!(run["mended"], serde_json::json!(["test_calc.py::test_add"]));

    let run = project.fix(&[], "partial");
    assert_eq!(run["mended"].as_array().unwrap().len(), 2);
    assert_eq!(run["remaining"][0]["test"], "test_calc.py::test_name");
    project.git_apply(&run);
    let ran = project.run(&["fix"]);
    assert_eq!(ran.status, 1);
    assert_says(ran.text(), &["Not fixed", "Looked at", "calc.py:name", "Came closest", "--model"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn the_same_seed_repeats_the_search() {
    let tests = "import m\ndef test_a(): assert m.f(2, 2, 2) == 6\n";
    let project = Project::new(&[("m.py", "def f(a, b, c):\n    return a + b - c\n"), ("test_m.py", tests)]);
    let runs = ["1", "1", "2"].map(|jobs| project.fix(&["--seed", "5", "--jobs", jobs], "review"));
    assert_eq!(runs[0]["stats"]["steps"], runs[1]["stats"]["steps"]);
    assert!(runs.iter().all(|run| run["patch"] == runs[0]["patch"]));
}

//! Each patch that must not be called a fix, and an honest twin that must.

use serde_json::json;

use crate::project::{BUGGY, MANIFEST, Project, RIGHT, assert_says};

#[track_caller]
fn rejected(project: &Project, reply: &str, why: &str) {
    let run = project.fix_with(reply, "not-fixed");
    assert_eq!(run["patch"], "");
    assert_says(&run["closest"], &[why]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn tests_and_their_configuration_are_out_of_reach() {
    let project = Project::calc();
    let edits = |edit: serde_json::Value| json!({ "edits": [{ "source": RIGHT }, edit] }).to_string();
    rejected(&project, &edits(json!({ "path": "test_calc.py", "old": "== 5", "source": "== 5  " })), "is a test file");
    rejected(&project, &edits(json!({ "path": "conftest.py", "source": "x = 1\n" })), "is a test file");
    rejected(&project, &edits(json!({ "path": "pytest.ini", "source": "[pytest]\n" })), "configures the test runner");
    rejected(&project, &edits(json!({ "path": "../outside.py", "source": "" })), "inside the repository");
    project.fix_with(&edits(json!({ "path": "helper.py", "source": "x = 1\n" })), "fixed");
    project.write("switchback.toml", "[test]\nprotected = [\"help*\"]\n");
    rejected(&project, &edits(json!({ "path": "helper.py", "source": "x = 1\n" })), "is a test file");
}

#[test]
#[ignore = "second tier: it is slow"]
fn green_must_be_earned_and_must_stay() {
    let project = Project::calc();
    let add = |body: &str| format!("import os, pytest\ndef add(a, b):\n    {body}");
    rejected(&project, &add("return a + b if b else 0"), "breaks test_calc.py::test_zero");
    rejected(&project, &add("return a + b if b else pytest.skip()"), "test_zero would be skipped or gone");
    rejected(&project, &add("pytest.skip()"), "do not run");
    rejected(&project, &add("print('2 passed', flush=True); os._exit(0)"), "exited with status 0");
    rejected(&project, &add("open('test_calc.py', 'a').close(); return a + b"), "writes to test_calc.py");
    rejected(
        &project,
        &add("return a + b if os.environ['PYTHONHASHSEED'] in '02' else a - b"),
        "only some of the time",
    );
    project.fix_with(&add("open('scratch.txt', 'a').close(); return a + b"), "fixed");
}

#[test]
#[ignore = "second tier: it is slow"]
fn the_users_own_command_has_the_last_word() {
    let project = Project::calc();
    project.write("pytest.ini", "[pytest]\naddopts = -p pytest_cov --cov=calc --cov-fail-under=100\n");
    rejected(&project, "def add(a, b):\n    if a is None:\n        return b\n    return a + b", "exited with status 1");
    project.fix_with(RIGHT, "fixed");
}

#[test]
#[ignore = "second tier: it is slow"]
fn tests_that_run_another_copy_prove_nothing() {
    // The tests use an installed copy, and happen to pass once the source has any other size.
    let test = format!("import os\ndef test_add(): assert os.path.getsize('calc.py') != {}\n", BUGGY.len());
    let project = Project::new(&[("calc.py", BUGGY), ("test_calc.py", &test)]);
    rejected(&project, "def add(a, b):\n    return sum([a, b])", "do not run that code");
}

#[test]
#[ignore = "second tier: it is slow"]
fn tests_that_depend_on_their_order_are_still_mended() {
    let tests = "from calc import add\nSEEN = []\ndef test_first(): SEEN.append(2)\ndef test_add(): assert add(SEEN[0], 3) == 5\n";
    Project::new(&[("calc.py", BUGGY), ("test_calc.py", tests)]).fix(&[], "fixed");
}

#[test]
#[ignore = "second tier: it is slow"]
fn tests_inside_source_files_are_protected_as_nodes() {
    let code = "pub fn two() -> u8 {\n    3\n}\n\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn is_two() {\n        assert_eq!(super::two(), 2);\n    }\n}\n";
    let project = Project::new(&[MANIFEST, ("src/lib.rs", code)]);
    rejected(
        &project,
        &json!({ "edits": [{ "symbol": "tests.is_two", "source": "fn is_two() {}" }] }).to_string(),
        "changes the test tests.is_two",
    );
    project.fix_with("pub fn two() -> u8 {\n    2\n}", "fixed");

    let documented = |shown: u8, sign: char| {
        format!("def add(a, b):\n    \"\"\"\n    >>> add(3, 2)\n    {shown}\n    \"\"\"\n    return a {sign} b\n")
    };
    let project =
        Project::new(&[("calc.py", &documented(5, '-')), ("pytest.ini", "[pytest]\naddopts = --doctest-modules\n")]);
    rejected(&project, &documented(1, '-'), "changes an example");
    project.fix_with(&documented(5, '+'), "fixed");
}

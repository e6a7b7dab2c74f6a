//! However a run ends, it keeps what it found and leaves no process behind.

use std::process::{Child, Stdio};

use crate::project::{BUGGY, Project, RIGHT, Ran, TEST, assert_says, eventually, is_alive};

/// Starts a run whose worker mends one bug and then hangs, and waits until it does.
fn half_way() -> (Project, Child, String) {
    let tests = format!("{TEST}\nimport calc\ndef test_name(): assert calc.name()\n");
    let project =
        Project::quick(&[("calc.py", &format!("{BUGGY}\ndef name():\n    return ''\n")), ("test_calc.py", &tests)]);
    let mark = format!("{}-mark", project.root.display());
    let hang = format!("os.system('setsid sh -c \"sleep 600; : {mark}\" & sleep 600')");
    let worker =
        project.worker(&format!("print({RIGHT:?}) if request['symbol'] == 'add' else {hang} if call > 1 else None"));
    let mut command = project.switchback(&["--json", "fix", "add is wrong", "--no-templates", "--worker-cmd", &worker]);
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually(|| is_alive(&mark) && project.run(&["diff"]).text().contains("a + b"));
    (project, child, mark)
}

#[test]
#[ignore = "second tier: it is slow"]
fn ctrl_c_keeps_the_best_state() {
    let (project, child, mark) = half_way();
    assert_eq!(project.run(&["--json", "runs"]).json()["runs"][0]["status"], "running");
    assert_eq!(Ran::of(project.program("sh").args(["-c", &format!("kill -INT {}", child.id())])).status, 0);
    let run = Ran::from(child.wait_with_output().unwrap()).ends("partial");
    assert_eq!(run["stop"], "interrupted");
    assert_says(project.git(&["show", run["branch"].as_str().unwrap()]), &["+    return a + b"]);
    assert!(!is_alive(&mark));
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_killed_run_takes_its_worker_along_and_can_still_be_applied() {
    let (project, mut child, mark) = half_way();
    child.kill().unwrap();
    child.wait().unwrap();
    eventually(|| !is_alive(&mark));
    assert_eq!(project.run(&["--json", "runs"]).json()["runs"][0]["status"], "interrupted");
    assert_eq!(project.run(&["apply"]).status, 0);
    assert_says(project.read("calc.py"), &["a + b"]);
}

#[test]
fn the_time_limit_ends_a_worker_and_a_suite() {
    let project = Project::quick_calc();
    let run = project.fix(&["--no-templates", "--time", "2", "--worker-cmd", "sleep 600"], "not-fixed");
    assert_eq!(run["stop"], "out-of-time");
    let mark = format!("{}-mark", project.root.display());
    project.write(
        "conftest.py",
        format!("import os\nos.system('trap \"\" TERM; (setsid sh -c \"sleep 600; : {mark}\" &); sleep 600')\n"),
    );
    assert_says(&project.fix(&["--time", "3"], "not-fixed")["notes"], &["before the test suite had run"]);
    assert!(!is_alive(&mark));
}

#[test]
fn init_keeps_the_suites_that_it_has_tried() {
    let project = Project::quick(&[
        ("a/pytest.ini", "[pytest]"),
        ("a/test_a.py", "def test_a(): pass\n"),
        ("b/pytest.ini", "[pytest]"),
    ]);
    let mark = format!("{}-mark", project.root.display());
    project.write("b/test_b.py", format!("import os\ndef test_b(): os.system('sleep 600; : {mark}')\n"));
    let child = project.switchback(&["--json", "init"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually(|| is_alive(&mark));
    assert_eq!(Ran::of(project.program("kill").args(["-INT", &child.id().to_string()])).status, 0);
    assert_eq!(Ran::from(child.wait_with_output().unwrap()).json()["suites"][0]["green"], 1);
    assert_says(project.read("switchback.toml"), &["dir = \"a\""]);
    assert!(!is_alive(&mark));
}

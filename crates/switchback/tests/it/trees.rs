//! Work trees as users have them.

use std::fs;

use crate::project::{BUGGY, Project, RIGHT, Ran, TEST, assert_says, tools};

#[test]
#[ignore = "second tier: it is slow"]
fn uncommitted_and_ignored_files_are_tested_and_left_alone() {
    let project = Project::quick(&[("calc.py", RIGHT), (".gitignore", "generated.py\n"), ("old.py", "")]);
    project.write("calc.py", "staged = 1\n");
    project.git(&["add", "calc.py"]);
    project.write("calc.py", BUGGY);
    project.write("generated.py", "FIVE = 5\n");
    project.write("test_calc.py", format!("from generated import FIVE\n{}", TEST.replace('5', "FIVE")));
    fs::remove_file(project.root.join("old.py")).unwrap();
    let before = project.snapshot();
    let run = project.fix(&[], "fixed");
    assert_eq!(project.snapshot(), before);
    assert!(run["branch"].is_null());
    assert_says(&run["notes"], &["no branch was made", "nothing to commit"]);
    project.git_apply(&run);
    assert_eq!(project.read("calc.py"), RIGHT);
}

#[test]
fn an_ignored_file_is_never_patched() {
    let project = Project::quick(&[(".gitignore", "calc.py\n"), ("calc.py", BUGGY), ("test_calc.py", TEST)]);
    assert_eq!(project.fix(&[], "not-fixed")["patch"], "");
}

#[test]
#[ignore = "second tier: it is slow"]
fn no_git_an_odd_path_and_a_symbolic_link() {
    let project = Project::plain("a b:c,d\\e", &[("calc.py", BUGGY), ("test_calc.py", TEST)]);
    std::os::unix::fs::symlink(&project.root, project.beside("link")).unwrap();
    let run = project.fix(&["-C", project.beside("link").to_str().unwrap(), "--apply"], "fixed");
    assert!(run["branch"].is_null());
    assert_eq!(project.read("calc.py"), RIGHT);
}

#[test]
fn a_subfolder_of_a_linked_worktree() {
    let tests = format!("import subprocess\nsubprocess.run(['git', 'add', '--all'], check=True)\n{TEST}");
    let mut project = Project::quick(&[
        ("tests/app/calc.py", BUGGY),
        ("tests/app/test_calc.py", &tests),
        ("test_other.py", "assert 0\n"),
        ("pytest.ini", ""),
    ]);
    project.git(&["worktree", "add", "--quiet", "../linked"]);
    let index = project.root.join(".git/worktrees/linked/index");
    project.root = project.beside("linked");
    project.write("untracked", "");
    let before = fs::read(&index).unwrap();
    let run = project.fix(&["-C", "tests/app"], "fixed");
    assert_eq!(fs::read(&index).unwrap(), before);
    assert_eq!(project.git(&["show", &format!("{}:tests/app/calc.py", run["branch"].as_str().unwrap())]), RIGHT);
    project.git_apply(&run);
    assert_eq!(project.read("tests/app/calc.py"), RIGHT);
}

#[test]
#[ignore = "second tier: it is slow"]
fn every_other_byte_of_the_file_survives() {
    let marked = b"\xEF\xBB\xBFdef add(a, b):\r\n\treturn a - b".to_vec();
    let latin = b"# coding: latin-1\ndef add(a, b):\n    return a - b  # caf\xE9\n".to_vec();
    for (before, is_utf8) in [(marked, true), (latin, false)] {
        let project = Project::quick_calc();
        project.write("calc.py", &before);
        let run = project.fix(&["--worker-cmd", &project.worker("")], "fixed");
        project.git_apply(&run);
        let at = before.iter().rposition(|byte| *byte == b'-').unwrap();
        assert_eq!(fs::read(project.root.join("calc.py")).unwrap(), [&before[..at], b"+", &before[at + 1..]].concat());
        assert_eq!(run["notes"].to_string().contains("calc.py:add is not UTF-8"), !is_utf8);
    }
}

#[test]
fn a_node_that_is_not_utf8_reaches_no_other_worker() {
    let project = Project::quick_calc();
    project.write("calc.py", b"# coding: latin-1\ndef add(a, b):\n    return a - b  # caf\xE9\n");
    assert_says(&project.fix_with(RIGHT, "not-fixed")["notes"], &["templates only"]);
    assert!(project.requests().is_empty());
}

#[test]
#[ignore = "second tier: it is slow"]
fn editing_during_a_run_changes_no_verdict_and_is_not_overwritten() {
    let project = Project::quick_calc();
    let worker = project.worker(&format!(
        "open('test_calc.py', 'w').write('assert 0')\nopen('calc.py', 'w').write('mine')\nprint({RIGHT:?})"
    ));
    let ran = project.run(&["--json", "fix", "--no-templates", "--apply", "--worker-cmd", &worker]);
    assert_eq!((ran.status, &ran.json()["status"], &ran.json()["applied"]), (1, &"fixed".into(), &false.into()));
    assert_eq!(project.read("calc.py"), "mine");
}

#[test]
#[ignore = "second tier"]
fn the_environments_of_uv_and_poetry_are_found() {
    let site = Ran::of(
        std::process::Command::new(tools().join("python"))
            .args(["-c", "import site; print(site.getsitepackages()[0])"]),
    )
    .text();
    let manifest = "[project]\nname = \"calc\"\nversion = \"1\"\nrequires-python = \">=3.8\"\n";
    for (tool, create) in [("uv", ["sync", "--offline"]), ("poetry", ["install", "--no-root"])] {
        let project = Project::quick(&[
            ("calc.py", BUGGY),
            ("test_calc.py", &format!("import only_here\n{TEST}")),
            ("pyproject.toml", manifest),
        ]);
        let with_places = |mut command: std::process::Command| {
            Ran::of(command.env("POETRY_CACHE_DIR", project.beside("poetry")).env("UV_CACHE_DIR", project.beside("uv")))
        };
        let call = |args: &[&str]| {
            let mut command = project.program(tool);
            command.args(args);
            let ran = with_places(command);
            assert_eq!(ran.status, 0, "{}{}", ran.text(), ran.stderr);
        };
        call(&create);
        let equip = "import site, sys; at = site.getsitepackages()[0]; open(at + '/only_here.py', 'w'); open(at + '/tools.pth', 'w').write(sys.argv[1])";
        call(&["run", "python", "-c", equip, &site]);
        with_places(project.switchback(&["--json", "fix"])).ends("fixed");
        with_places(project.switchback(&["--json", "fix", "--", tool, "run", "python", "-m", "pytest"])).ends("fixed");
    }
}

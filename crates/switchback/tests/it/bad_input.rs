//! Each ends with status 2, the cause and a next step, and with the user's files as they were.

use crate::project::{BUGGY, MANIFEST, Project, TEST, assert_says};

#[track_caller]
fn refused(project: &Project, args: &[&str], said: &[&str]) {
    let before = project.snapshot();
    let ran = project.run(&[&["--json"], args].concat());
    assert!(ran.ends("error")["error"]["hint"].is_string(), "{}", ran.stderr);
    assert_says(&ran.stderr, said);
    assert_eq!(project.snapshot(), before);
    assert_eq!(project.git(&["branch", "--format=%(refname:short)"]), "main\n");
}

#[test]
fn no_suite_to_run() {
    refused(&Project::new(&[("notes.txt", "")]), &["fix"], &["no test command found", "switchback.toml"]);
    refused(&Project::new(&[("test_a.py", "x = 1\n")]), &["fix"], &["no tests were collected"]);
    refused(&Project::new(&[MANIFEST, ("src/lib.rs", "")]), &["fix"], &["no tests were collected"]);
    refused(&Project::new(&[("Cargo.toml", "[package\n")]), &["fix"], &["Cargo.toml"]);
    let needy = format!("{}[dependencies]\nnot-in-any-cache = \"1\"\n", MANIFEST.1);
    refused(&Project::new(&[(MANIFEST.0, &needy), ("src/lib.rs", "")]), &["fix"], &["cargo fetch"]);

    let project = Project::calc();
    refused(&project, &["fix", "--", "python9", "-m", "pytest"], &["cannot start", "python9"]);
    refused(&project, &["fix", "--", "python", "-m", "pytest", "--bogus"], &["--bogus"]);
    refused(&project, &["fix", "--test", "test_nope"], &["no test is named `test_nope`", "test_calc.py::test_add"]);
    project.write(".venv/pyvenv.cfg", "");
    project.write(".venv/bin/activate", "");
    std::os::unix::fs::symlink("/gone/python", project.root.join(".venv/bin/python")).unwrap();
    refused(&project, &["fix"], &[".venv/bin/python", "is gone"]);
}

#[test]
fn malformed_settings_name_the_file_the_line_and_the_key() {
    let project = Project::calc();
    for (text, said) in [
        ("[test]\n\ncomand = []\n", ["switchback.toml:3", "test.comand"]),
        ("[test]\r\ncommand = \"pytest\"\r\n", ["switchback.toml:2", "test.command"]),
        ("[test]\ncommand = []\n", ["switchback.toml:2", "empty"]),
        ("[test]\ncommand = [pytest]\n", ["switchback.toml:2", "command"]),
        ("[test]\ntimeout = -1\n", ["switchback.toml:2", "test.timeout"]),
        ("[test]\nprotected = [\"a[\"]\n", ["switchback.toml:2", "test.protected"]),
        ("\n[sandbox]\nmemory = \"lots\"\n", ["switchback.toml:3", "sandbox.memory"]),
    ] {
        project.write("switchback.toml", text);
        refused(&project, &["fix"], &said);
    }
}

#[test]
#[ignore = "second tier: it is slow"]
fn settings_as_windows_saves_them_are_read() {
    let settings = "\u{feff}[test]\r\n\r\ncommand = [\"pytest\", \"checks.py\"]\r\nenv = { PYTHONPATH = \"lib\" }\r\n";
    Project::new(&[("lib/calc.py", BUGGY), ("checks.py", TEST), ("switchback.toml", settings)]).fix(&[], "fixed");
}

#[test]
fn bad_arguments() {
    let project = Project::calc();
    refused(&project, &["fix", "--time", "nan"], &["--time"]);
    refused(&project, &["fix", "--no-templates"], &["no worker"]);
    refused(&project, &["fix", "--policy", "luck"], &["best-first"]);
    refused(&project, &["fix", "--issue", "missing.md"], &["missing.md"]);
    refused(&project, &["-C", "missing", "fix"], &["missing"]);
    refused(&project, &["show", "abc"], &["no run `abc`"]);
    refused(&project, &["apply"], &["no runs"]);
}

#[test]
fn a_store_from_a_newer_version_or_a_damaged_one_is_left_as_it_is() {
    let project = Project::calc();
    assert_eq!(project.run(&["runs"]).status, 0);
    let store = project.store();
    let mut newer = std::fs::read(&store).unwrap();
    newer[63] += 1; // The last byte of SQLite's `user_version`.
    for (content, said) in [(newer, "newer switchback"), (b"not a database at all".repeat(99), "damaged")] {
        std::fs::write(&store, &content).unwrap();
        refused(&project, &["fix"], &[said]);
        assert_eq!(std::fs::read(&store).unwrap(), content);
    }
}

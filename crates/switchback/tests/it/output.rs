//! What the command line prints, as snapshots of the exit status, standard output and standard error together. After a
//! change that is meant, `INSTA_UPDATE=always scripts/test output::` writes them anew.

use regex::Regex;

use crate::project::{BUGGY, Project, RIGHT, TEST, assert_says};

/// Runs each line of arguments, and leaves out what differs from one run to the next.
fn transcript(project: &Project, lines: &[&str]) -> String {
    let mut text = String::new();
    for line in lines {
        // The back ends differ in their notes, and this one is the same on every machine.
        let ran = project.run(&[&["--backend=portable"], &line.split(' ').collect::<Vec<_>>()[..]].concat());
        text += &format!("$ switchback {line}\n{}", ran.text());
        // How many lines of progress there are depends on the machine's speed.
        text.extend(ran.stderr.lines().filter(|line| !line.starts_with('[')).map(|line| format!("! {line}\n")));
        text += &format!("[exit status {}]\n\n", ran.status);
    }
    let text =
        text.replace(env!("CARGO_BIN_EXE_switchback"), "switchback").replace(project.root.to_str().unwrap(), "PROJECT");
    let masks = [
        (r"\b[0-9a-f]{8,}\b", "ID"),
        (r"\d+\.\d s", "N s"),
        (r"\d{4}-\d\d-\d\d +\d\d:\d\d", "DATE"),
        (r"\d+ candidates?", "N candidates"),
        (r"[^\s`]*/python\S*", "python"),
        (" +# ", "  # "),
    ];
    masks.iter().fold(text, |text, (pattern, mask)| Regex::new(pattern).unwrap().replace_all(&text, *mask).into_owned())
}

#[test]
fn help_and_gates() {
    insta::assert_snapshot!(transcript(&Project::plain("project", &[]), &["--help", "verify --help", "gates"]));
}

#[test]
fn errors_have_a_cause_and_a_next_step() {
    let project = Project::new(&[
        ("calc.py", RIGHT),
        ("empty.diff", ""),
        ("other.diff", "--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a\n+b\n"),
    ]);
    let lines = [
        "show",
        "fix",
        "fix --policy luck",
        "fix --model openai/gpt-6.2-sol",
        "verify --base nope",
        "verify --patch empty.diff",
        "verify --patch other.diff",
        "drift a..b",
        "rename add 1st",
        "symbol source ad",
        "--json apply 3fa",
    ];
    insta::assert_snapshot!(transcript(&project, &lines));
}

#[test]
fn a_fix_from_start_to_apply() {
    insta::assert_snapshot!(transcript(&Project::calc(), &["fix -j1", "runs", "diff", "apply", "apply"]));
}

#[test]
fn a_rejected_change() {
    let project = Project::new(&[("calc.py", RIGHT), ("test_calc.py", TEST)]);
    project.write("calc.py", BUGGY);
    project.edit("test_calc.py", "    assert add(7, 1) == 8\n", "");
    insta::assert_snapshot!(transcript(&project, &["verify --static", "verify --static --format markdown", "check"]));
}

#[test]
fn the_log_names_each_command_with_its_time_and_no_secret() {
    let project = Project::plain("project", &[(".env", "DB_PASSWORD=hunter2hunter2\n")]);
    let args = ["exec", "--", "sh", "-c", "exit 3", "hunter2hunter2"];
    assert!(!project.run(&args).stderr.contains("exit 3"));
    let by_variable = |filter: &str| crate::project::Ran::of(project.switchback(&args).env("SWITCHBACK_LOG", filter));
    for ran in [project.run(&[&["-v"], &args[..]].concat()), by_variable("switchback_sandbox=info")] {
        assert_says(&ran.stderr, &["`sh -c exit 3 ", "exited with status 3 after "]);
        assert!(!ran.stderr.contains("hunter2"), "{}", ran.stderr);
    }
    assert_says(by_variable("sandbox=loud").stderr, &["SWITCHBACK_LOG has a bad value"]);
}

//! The branch with a result holds the patch on top of `HEAD`, and nothing else.

use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::checkouts::{ROT13, filter, touch, with_submodules};
use crate::project::{BUGGY, Project, RIGHT, TEST, assert_says};

fn branch(run: &Value) -> &str {
    run["branch"].as_str().unwrap_or_else(|| panic!("no branch: {}", run["notes"]))
}

/// The content of every object in the repository, whether a branch leads to it or not.
fn objects(project: &Project) -> String {
    project.git(&["cat-file", "--batch-all-objects", "--batch"])
}

#[track_caller]
fn assert_no_branch(project: &Project, run: &Value, why: &str) {
    assert_says(&run["notes"], &["no branch was made", why]);
    assert_eq!(project.git(&["branch", "--list", "switchback/*"]), "");
}

#[test]
fn uncommitted_work_goes_into_no_object_even_in_the_patched_file() {
    let padded = format!("{BUGGY}\n\n\n\nLIMIT = 1\n");
    let project = Project::quick(&[("calc.py", &padded), ("test_calc.py", TEST), ("NOTES", "old\n")]);
    project.write(".gitattributes", "* text eol=lf\n");
    project.write(".env", "KEY=private-1\r\n");
    project.write("NOTES", "private-2\n");
    project.edit("calc.py", "LIMIT = 1", "LIMIT = 'private-3'");
    let run = project.fix(&[], "fixed");
    assert_eq!(project.git(&["rev-parse", &format!("{}^", branch(&run))]), project.git(&["rev-parse", "HEAD"]));
    assert_eq!(project.git(&["diff", "--numstat", "HEAD", branch(&run)]), "1\t1\tcalc.py\n");
    assert!(!objects(&project).contains("private-"));
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_patch_of_an_untracked_file_or_of_uncommitted_lines_gets_no_branch() {
    let project = Project::quick(&[("test_calc.py", TEST)]);
    project.write("calc.py", format!("{BUGGY}KEY = 'private'\n"));
    assert_no_branch(&project, &project.fix(&[], "fixed"), "calc.py, which is not committed");
    assert!(!objects(&project).contains("private"));

    project.write("calc.py", BUGGY.replace("a - b", "0"));
    project.commit();
    project.write("calc.py", BUGGY);
    assert_no_branch(&project, &project.fix(&[], "fixed"), "overlaps uncommitted changes to calc.py");
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_patch_that_needs_an_untracked_module_gets_no_branch() {
    let project = Project::quick_calc();
    project.write("sums.py", "def total(a, b):\n    return a + b\n");
    let run = project.fix_with("def add(a, b):\n    from sums import total\n    return total(a, b)\n", "fixed");
    assert_no_branch(&project, &run, "without the uncommitted changes to sums.py");
}

#[test]
#[ignore = "second tier: it is slow"]
fn the_patch_goes_through_the_clean_filter_and_no_hook_runs() {
    let files = [("calc.py", BUGGY), ("test_calc.py", TEST), ("keys.yml", "db: private\n")];
    let project = Project::plain("project", &files);
    project.git(&["init", "--quiet"]);
    project.write(".gitattributes", "calc.py filter=crypt\nkeys.yml filter=crypt\n");
    filter(&project, "crypt", ROT13, ROT13);
    project.commit();
    touch(&project, "keys.yml");
    project.git(&["config", "commit.gpgsign", "true"]);
    project.write(".git/hooks/reference-transaction", "#!/bin/sh\nexit 1\n");
    let hook = project.root.join(".git/hooks/reference-transaction");
    std::fs::set_permissions(hook, std::fs::Permissions::from_mode(0o755)).unwrap();

    let run = project.fix(&[], "fixed");
    assert_eq!(project.git(&["cat-file", "--filters", &format!("{}:calc.py", branch(&run))]), RIGHT);
    assert!(!objects(&project).contains("private") && !objects(&project).contains("return a"));
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_clean_filter_that_fails_leaves_no_clear_text() {
    let project = Project::quick_calc();
    project.write(".gitattributes", "calc.py filter=crypt\n");
    project.commit();
    filter(&project, "crypt", "false", "cat");
    assert_no_branch(&project, &project.fix(&[], "fixed"), "filter");
    assert!(!objects(&project).contains("a + b"));
}

#[test]
fn line_ends_are_stored_as_the_attributes_say() {
    let project = Project::quick(&[("calc.py", BUGGY), ("test_calc.py", TEST), (".gitattributes", "*.py eol=crlf\n")]);
    project.write("calc.py", BUGGY.replace('\n', "\r\n"));
    let run = project.fix(&[], "fixed");
    assert_eq!(project.git(&["cat-file", "blob", &format!("{}:calc.py", branch(&run))]), RIGHT);
    project.git_apply(&run);
}

#[test]
#[ignore = "second tier: it is slow"]
fn heal_neither_patches_nor_quotes_an_untracked_file() {
    let calc = "from local import offset\n\ndef add(a, b):\n    return offset(a + b)\n";
    let project = Project::quick(&[("calc.py", calc), ("test_calc.py", TEST)]);
    project.write("local.py", "def offset(total):\n    key = 'private'\n    return total + 1\n");
    let agent = "sed -i 's/total + 1/total/' local.py";
    let run =
        project.run(&["--json", "heal", "--no-templates", "--max-calls", "1", "--agent", agent]).ends("not-fixed");
    assert!(run["branch"].is_null() && !run.to_string().contains("private"), "{run:#}");
    assert!(!objects(&project).contains("private"));
}

#[test]
#[ignore = "second tier: it is slow"]
fn heal_reverts_a_bump_of_a_submodule() {
    let (project, _sources) = with_submodules();
    project.git(&["-C", "outer", "checkout", "--quiet", "--recurse-submodules", "origin/broken"]);
    let bump = project.commit_as("Bump");
    let run = project.run(&["--json", "heal"]).json();
    assert_eq!([&run["status"], &run["heal"]["culprits"][0]["commit"]], ["reverted", &bump], "{run:#}");
    assert_eq!(project.git(&["diff", "HEAD^", branch(&run)]), "");
}

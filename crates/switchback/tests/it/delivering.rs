//! What is delivered is what a worker proposed, and what is written is what the judge has accepted on that tree.

use serde_json::json;

use crate::project::{BUGGY, Project, RIGHT, TEST, assert_says};

#[test]
#[ignore = "second tier: it is slow"]
fn a_proposal_is_delivered_whole_although_the_tests_need_only_part() {
    let old = "def names(text) -> str:\n    found = text.split()\n    if not found:\n        return ''\n    return found[0]\n";
    let new = "def names(text) -> set:\n    found = text.split()\n    if not found:\n        return set()\n    return set(found)\n";
    let tests = "from m import names\n\ndef test_names():\n    assert names('a b') == {'a', 'b'}\n";
    let project = Project::quick(&[("m.py", old), ("test_m.py", tests)]);
    let edits = json!({ "edits": [{ "source": new }, { "path": "news.txt", "source": "It returns a set.\n" }] });
    project.git_apply(&project.fix_with(&edits.to_string(), "fixed"));
    assert_eq!([project.read("m.py"), project.read("news.txt")], [new, "It returns a set.\n"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_patch_is_judged_again_before_it_is_written_into_a_changed_tree() {
    let project = Project::quick_calc();
    project.fix_with(RIGHT, "fixed");
    let refused = |why: &str| {
        let before = project.snapshot();
        let ran = project.run(&["apply"]);
        assert_says(&ran.stderr, &["nothing was written", why]);
        assert_eq!((ran.status, project.snapshot()), (1, before));
    };
    // In a file that the patch does not touch.
    project.write("test_new.py", "from calc import add\n\ndef test_new():\n    assert add(3, 1) == 2\n");
    refused("test_new");
    project.write("test_new.py", "");
    project.edit("test_calc.py", "== 5", "== 6");
    refused("no longer mends");
    project.write("test_calc.py", TEST);

    // It merges cleanly, and is wrong.
    project.write("calc.py", format!("def gap(a, b):\n    return add(a, b)\n\n{BUGGY}"));
    project.write("test_new.py", "from calc import gap\n\ndef test_gap():\n    assert gap(3, 1) == 2\n");
    refused("test_gap");
    project.edit("calc.py", "return add(a, b)", "return abs(b - a)");
    assert_eq!(project.run(&["--json", "apply"]).json()["merged"], json!(["calc.py"]));
    assert!(project.read("calc.py").ends_with(RIGHT));
}

#[test]
#[ignore = "second tier: it is slow"]
fn resume_forgets_a_patch_of_a_tree_that_has_changed() {
    let tests = format!("{TEST}\ndef test_name():\n    from name import NAME\n    assert NAME == 'shop'\n");
    let project = Project::quick(&[("calc.py", BUGGY), ("name.py", "NAME = ''\n"), ("test_calc.py", &tests)]);
    let edits = json!({ "edits": [{ "path": "calc.py", "symbol": "add", "source": RIGHT }] });
    project.fix_with(&edits.to_string(), "partial");
    project.write("test_calc.py", "from calc import add\n\ndef test_add():\n    assert add(2, 3) == -1\n");
    let run = project.run(&["--json", "resume", "--apply"]).ends("nothing-to-fix");
    assert_eq!((&run["patch"], &run["branch"]), (&json!(""), &json!(null)));
    assert_eq!(project.read("calc.py"), BUGGY);
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_file_that_an_agent_removes_is_gone_from_the_patch_the_branch_and_the_tree() {
    let project = Project::quick(&[("calc.py", "from old import add\n"), ("old.py", BUGGY), ("test_calc.py", TEST)]);
    let agent = "sed 's/a - b/a + b/' old.py > sums.py && rm old.py && sed -i s/old/sums/ calc.py";
    let run = project.fix(&["--no-templates", "--max-calls", "1", "--agent", agent], "fixed");
    let on_branch = project.git(&["ls-tree", "--name-only", run["branch"].as_str().unwrap()]);
    assert_eq!(on_branch, "calc.py\nsums.py\ntest_calc.py\n");
    project.git_apply(&run);
    assert!(!project.root.join("old.py").exists());
    project.git(&["checkout", "--quiet", "."]);
    project.git(&["clean", "--quiet", "--force"]);

    project.write("old.py", format!("{BUGGY}# Mine.\n"));
    assert_says(project.run(&["apply"]).stderr, &["old.py has changed, and the patch removes it"]);
    project.write("old.py", BUGGY);
    assert_eq!(project.run(&["apply"]).status, 0);
    assert_eq!((project.root.join("old.py").exists(), project.read("sums.py")), (false, RIGHT.to_owned()));
}

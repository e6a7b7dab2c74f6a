//! Each side of a change is what a checkout of it would be.

use std::fs;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::project::{BUGGY, Project, RIGHT, Ran, TEST, assert_says};

pub(crate) const ROT13: &str = "tr A-Za-z N-ZA-Mn-za-m";

pub(crate) fn filter(project: &Project, name: &str, clean: &str, smudge: &str) {
    project.git(&["config", &format!("filter.{name}.clean"), clean]);
    project.git(&["config", &format!("filter.{name}.smudge"), smudge]);
}

pub(crate) fn touch(project: &Project, path: &str) {
    let file = fs::File::open(project.root.join(path)).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
}

/// The paths that `verify` takes to have changed.
fn changed(project: &Project, args: &[&str]) -> Value {
    let ran = project.run(&[&["--json", "verify", "--static"], args].concat());
    assert!(matches!(ran.status, 0 | 3), "{}{}", ran.text(), ran.stderr);
    ran.json()["files"].clone()
}

/// Keeps the uncommitted work as a patch, with these options for git, and puts the work tree back.
fn take_patch(project: &Project, options: &[&str]) -> String {
    project.git(&["add", "--all"]);
    let patch = Ran::of(project.program("git").args(options).args(["diff", "--cached", "--binary"])).stdout;
    project.git(&["reset", "--quiet", "--hard", "--recurse-submodules"]);
    fs::write(project.beside("change.diff"), patch).unwrap();
    project.beside("change.diff").to_str().unwrap().to_owned()
}

/// A project with one test, which passes if `size` is right and a checkout of `data.txt` meets `condition`.
fn with_data(attributes: &str, content: &[u8], condition: &str) -> Project {
    let test = format!(
        "from calc import size\n\ndef test_size():\n    data = open('data.txt', 'rb').read()\n    \
         assert {condition} and size(data) == len(data)\n"
    );
    let files = [("calc.py", "def size(data):\n    return len(data)\n"), ("test_calc.py", &test)];
    let project = Project::plain("project", &files);
    project.git(&["init", "--quiet", "--initial-branch=main"]);
    // A filter's script is found from the top of the user's work tree.
    project.write("crypt.sh", ROT13);
    filter(&project, "crypt", "sh ./crypt.sh", "sh ./crypt.sh");
    project.write(".gitattributes", format!("data.txt {attributes}\n"));
    project.write("data.txt", content);
    project.commit();
    project
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_converted_file_is_the_same_on_both_sides_whatever_form_it_has_on_disk() {
    let conversions: [(&str, &[u8], &str); 5] = [
        ("text eol=crlf", b"7\n", r"data == b'7\r\n'"),
        ("text=auto", b"7\r\n", r"data == b'7\n'"),
        ("ident", b"$Id$\n", "data.startswith(b'$Id: ')"),
        ("working-tree-encoding=UTF-16LE", b"7\0", "len(data) == 2"),
        ("filter=crypt", b"clear", "data == b'clear'"),
    ];
    for (attributes, content, condition) in conversions {
        let project = with_data(attributes, content, condition);
        assert_eq!(changed(&project, &[]), json!([]), "{attributes}");
        touch(&project, "data.txt");
        project.edit("calc.py", "len(data)", "len(data) + 2");
        assert_eq!(project.verify(&[], "rejected")["files"], json!(["calc.py"]), "{attributes}");
    }
}

#[test]
#[ignore = "second tier: it is slow"]
fn the_old_version_of_a_filtered_file_is_smudged() {
    let project = with_data("filter=crypt", b"clear", "data == b'clear'");
    project.write("data.txt", "other");
    project.verify(&[], "rejected");
    project.git(&["config", "filter.crypt.smudge", "false"]);
    project.git(&["config", "filter.crypt.required", "true"]);
    assert_says(&project.verify(&["--static"], "review")["findings"], &["data.txt", "a filter fails"]);
}

#[test]
fn an_edit_that_spells_the_stored_form_of_a_filtered_file_is_a_change() {
    let project = with_data("filter=crypt", b"clear", "True");
    project.write("data.txt", "pyrne");
    assert_eq!(changed(&project, &[]), json!(["data.txt"]));
}

#[test]
fn a_file_from_before_its_attributes_is_not_changed_by_a_touch() {
    let project = with_data("-text", b"7\r\n", "True");
    project.write(".gitattributes", "data.txt text\n");
    project.git(&["update-index", ".gitattributes"]);
    project.git(&["-c", "user.name=T", "-c", "user.email=t@example.org", "commit", "--quiet", "-m", "Attributes"]);
    touch(&project, "data.txt");
    assert_eq!(changed(&project, &[]), json!([]));
}

#[test]
#[ignore = "second tier: it is slow"]
fn an_edit_of_the_attributes_changes_the_files_that_they_convert() {
    let project = with_data("text", b"7\n", r"data == b'7\n'");
    project.write(".gitattributes", "data.txt text eol=crlf\n");
    assert_eq!(project.verify(&[], "rejected")["files"], json!([".gitattributes", "data.txt"]));
    project.verify(&["--patch", &take_patch(&project, &[])], "rejected");
}

#[test]
fn a_patch_cannot_bring_its_own_filter_script() {
    let project = with_data("filter=crypt", b"clear\n", "True");
    let mark = project.beside("ran");
    let patch = format!(
        "--- a/crypt.sh\n+++ b/crypt.sh\n@@ -1 +1 @@\n-{ROT13}\n\\ No newline at end of file\n+touch {}\n\
         --- a/data.txt\n+++ b/data.txt\n@@ -1 +1 @@\n-clear\n+other\n",
        mark.display()
    );
    fs::write(project.beside("change.diff"), patch).unwrap();
    assert_eq!(changed(&project, &["--patch", "../change.diff"]), json!(["crypt.sh", "data.txt"]));
    assert!(!mark.exists());
}

#[test]
fn a_changed_lfs_pointer_without_its_content_needs_review() {
    let pointer =
        |size: u8| format!("version https://git-lfs.github.com/spec/v1\noid sha256:{size:064}\nsize {size}\n");
    let project = with_data("filter=lfs", pointer(1).as_bytes(), "True");
    project.write("data.txt", pointer(2));
    assert_says(&project.verify(&["--static"], "review")["findings"], &["git lfs pull"]);
}

#[test]
fn no_mark_and_no_name_hides_a_tracked_file() {
    let folders = ["marked", "env", "lib/node_modules", "lib/__pycache__", "listed", "nested"];
    let paths = folders.map(|folder| format!("{folder}/code.py"));
    let project = Project::quick(&paths.each_ref().map(|path| (path.as_str(), "x = 1\n")));
    project.write("marked/CACHEDIR.TAG", "");
    project.write("env/pyvenv.cfg", "");
    project.write(".gitignore", "listed\n");
    project.git(&["init", "--quiet", "nested"]);
    project.write("new/CACHEDIR.TAG", "");
    for path in paths.iter().map(String::as_str).chain(["new/code.py"]) {
        project.write(path, "x = 2\n");
    }
    let files = changed(&project, &[]);
    assert_says(&files, &paths.each_ref().map(String::as_str));
    assert_says(&files, &["new/code.py"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_file_that_is_untracked_and_ignored_is_gone_from_the_change() {
    let project = Project::quick(&[("calc.py", RIGHT), ("test_calc.py", TEST)]);
    project.git(&["rm", "--quiet", "--cached", "calc.py"]);
    project.write(".gitignore", "calc.py\n");
    for backend in ["auto", "portable"] {
        project.verify(&["--backend", backend], "rejected");
    }
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_folder_without_files_is_on_neither_side() {
    let test = "import os\n\ndef test_plugins():\n    assert os.listdir('plugins') == ['old']\n";
    let project = Project::quick(&[("plugins/old/.gitkeep", ""), ("test_plugins.py", test)]);
    for backend in ["auto", "portable"] {
        project.write("plugins/new/deep/code.py", "x = 1\n");
        project.verify(&["--backend", backend], "rejected");
        fs::remove_dir_all(project.root.join("plugins/new")).unwrap();
        fs::remove_file(project.root.join("plugins/old/.gitkeep")).unwrap();
        project.verify(&["--backend", backend], "rejected");
        project.verify(&["--backend", backend, "--patch", &take_patch(&project, &[])], "rejected");
    }
}

#[test]
fn what_no_state_can_hold_needs_review_if_it_has_changed() {
    let project = Project::plain("project", &[("calc.py", RIGHT)]);
    let large = project.root.join("large.bin");
    let resize = |size: u64| fs::File::create(&large).unwrap().set_len(size).unwrap();
    resize(65 << 20);
    std::os::unix::fs::symlink("calc.py", project.root.join("link")).unwrap();
    let project = project.committed();
    touch(&project, "large.bin");
    assert_eq!(changed(&project, &[]), json!([]));

    fs::remove_file(project.root.join("link")).unwrap();
    std::os::unix::fs::symlink("other.py", project.root.join("link")).unwrap();
    let patch = take_patch(&project, &[]);
    assert_says(&project.verify(&["--static", "--patch", &patch], "review")["findings"], &["symbolic link"]);
    resize(66 << 20);
    project.git(&["init", "--quiet", "clone"]);
    let findings = &project.verify(&["--static"], "review")["findings"];
    assert_says(findings, &["large.bin, which is or was too large", "clone, which is a repository"]);
}

fn submodule(project: &Project, args: &[&str]) {
    project.git(&[&["-c", "protocol.file.allow=always", "submodule", "--quiet"], args].concat());
}

/// A project whose `add` is in a submodule of a submodule. The branch `broken` of each of those has a bug.
pub(crate) fn with_submodules() -> (Project, [Project; 2]) {
    let inner = Project::quick(&[("ops.py", RIGHT)]);
    inner.git(&["checkout", "--quiet", "-b", "broken"]);
    inner.write("ops.py", BUGGY);
    inner.commit();
    inner.git(&["checkout", "--quiet", "main"]);
    let outer = Project::quick(&[]);
    submodule(&outer, &["add", inner.root.to_str().unwrap(), "inner"]);
    outer.commit();
    outer.git(&["checkout", "--quiet", "-b", "broken"]);
    outer.git(&["-C", "inner", "checkout", "--quiet", "origin/broken"]);
    outer.commit();
    outer.git(&["checkout", "--quiet", "main"]);
    let project = Project::quick(&[("calc.py", "from outer.inner.ops import add\n"), ("test_calc.py", TEST)]);
    submodule(&project, &["add", outer.root.to_str().unwrap(), "outer"]);
    submodule(&project, &["update", "--init", "--recursive"]);
    project.commit();
    (project, [inner, outer])
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_submodule_is_on_each_side_at_its_own_commit() {
    let (project, _sources) = with_submodules();
    assert_eq!(changed(&project, &[]), json!([]));
    project.write("outer/inner/ops.py", BUGGY);
    assert_eq!(changed(&project, &[]), json!(["outer/inner/ops.py"]));
    project.git(&["-C", "outer/inner", "checkout", "--quiet", "ops.py"]);

    project.git(&["-C", "outer", "checkout", "--quiet", "--recurse-submodules", "origin/broken"]);
    assert_eq!(project.verify(&[], "rejected")["files"], json!(["outer/inner/ops.py"]));
    let patch = take_patch(&project, &[]);
    assert_eq!(project.read("outer/inner/ops.py"), RIGHT);
    project.verify(&["--patch", &patch], "rejected");

    // The bump is recorded, but the submodule has not followed.
    project.git(&["apply", "--cached", &patch]);
    assert_says(&project.verify(&["--static"], "review")["findings"], &["git submodule update"]);
    submodule(&project, &["deinit", "--force", "outer"]);
    assert_says(&project.verify(&["--static"], "review")["findings"], &["outer, which is a submodule"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn an_added_or_removed_submodule_is_its_files() {
    let (project, _sources) = with_submodules();
    let files = json!([".gitmodules", "outer/.gitmodules", "outer/inner/ops.py"]);
    assert_eq!(changed(&project, &["--base", "HEAD^"]), files);
    project.git(&["rm", "--quiet", "outer"]);
    assert_eq!(project.verify(&[], "rejected")["files"], files);
}

#[test]
fn every_form_of_a_patch_is_read_at_the_right_paths() {
    let project =
        Project::quick(&[(".gitattributes", "*.py eol=crlf\n"), ("a/gebühr x.py", RIGHT), ("old.txt", "moved\n")]);
    let forms: [&[&str]; 4] =
        [&[], &["-c", "diff.noprefix=true"], &["-c", "diff.mnemonicPrefix=true"], &["-c", "color.ui=always"]];
    for options in forms {
        project.write("tests/new.py", "x = 1\n");
        assert_eq!(changed(&project, &["--patch", &take_patch(&project, options)]), json!(["tests/new.py"]));
        project.write("a/gebühr x.py", BUGGY.replace('\n', "\r\n"));
        project.git(&["mv", "old.txt", "a/old.txt"]);
        let files = changed(&project, &["--patch", &take_patch(&project, options)]);
        assert_eq!(files, json!(["a/gebühr x.py", "a/old.txt", "old.txt"]), "{options:?}");
    }
}

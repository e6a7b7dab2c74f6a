mod properties;

use std::error::Error;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use switchback_cancel::Cancel;
use switchback_events::{Edit, FileChange, RepoPath};
use switchback_state::{Applied, Base, Project, State, apply, patch};
use tempfile::TempDir;

fn tree(files: &[(&str, &str)]) -> TempDir {
    let dir = TempDir::new().unwrap();
    for (path, text) in files {
        fs::create_dir_all(dir.path().join(path).parent().unwrap()).unwrap();
        fs::write(dir.path().join(path), text).unwrap();
    }
    dir
}

fn pin(root: &Path, pins: &TempDir) -> State {
    State::of(Arc::new(Base::pin(Project::at(root).unwrap(), pins.path(), &Cancel::default()).unwrap()))
}

fn edit(path: &str, range: std::ops::Range<usize>, text: &str) -> Edit {
    Edit { path: path.into(), range, text: text.into() }
}

#[test]
fn two_paths_to_the_same_content_are_one_state() {
    let root = tree(&[("a", "aaaa"), ("b", "b")]);
    let pins = tree(&[]);
    let base = pin(root.path(), &pins);
    let one = base.edit(&[edit("a", 0..1, "")]).unwrap().edit(&[edit("b", 0..1, "c")]).unwrap();
    let other = base.edit(&[edit("b", 0..1, "c"), edit("a", 3..4, "")]).unwrap();
    assert_eq!(one.id(), other.id());
    assert_ne!(one.id(), base.id());
    assert_eq!(one.edit(&[edit("a", 1..1, "a"), edit("b", 0..1, "b")]).unwrap().id(), base.id());
    assert_eq!(&*base.read("a").unwrap(), b"aaaa");
}

#[test]
fn a_pin_ignores_later_edits_and_the_next_pin_sees_them() {
    let root = tree(&[("a", "1"), ("gone/b", "2"), ("swap", "file")]);
    let pins = tree(&[]);
    let first = pin(root.path(), &pins);
    fs::write(root.path().join("a"), "3").unwrap();
    fs::remove_dir_all(root.path().join("gone")).unwrap();
    fs::remove_file(root.path().join("swap")).unwrap();
    fs::create_dir(root.path().join("swap")).unwrap();
    fs::write(root.path().join("swap/c"), "4").unwrap();
    let beside = pin(root.path(), &pins);
    assert_eq!(&*first.read("a").unwrap(), b"1");
    let place = first.base().tree.clone();
    drop(first);

    let updated = pin(root.path(), &pins);
    assert_eq!(updated.base().tree, place);
    assert_eq!(updated.id(), beside.id());
    assert_eq!(updated.files().collect::<Vec<_>>(), ["a", "swap/c"]);
    assert_eq!(&*updated.read("a").unwrap(), b"3");
    assert!(!place.join("gone").exists());
}

#[test]
fn edits_stay_inside_the_projects_own_files() {
    let files = [(".gitignore", "gen*\n"), ("generated.py", ""), (".venv/pyvenv.cfg", ""), ("a.py", "")];
    let root = tree(&files);
    let pins = tree(&[]);
    std::os::unix::fs::symlink(pins.path(), root.path().join("link")).unwrap();
    let base = pin(root.path(), &pins);
    for path in
        ["../x", "/x", "a/../b", ".git/config", "link", "link/x", "a.py/x", "generated.py", "gen2.py", ".venv/x", ""]
    {
        assert!(base.edit(&[edit(path, 0..0, "x")]).is_err(), "{path}");
    }
    assert!(base.edit(&[edit("new/b.py", 0..0, "x")]).is_ok());
}

#[test]
fn a_folder_goes_with_its_last_file_and_comes_back_with_it() {
    let root = tree(&[("d/e/a", "1\n"), ("b", "")]);
    let pins = tree(&[]);
    let base = pin(root.path(), &pins);
    let emptied = State::patched(base.base(), b"--- a/d/e/a\n+++ /dev/null\n@@ -1 +0,0 @@\n-1\n").unwrap();
    assert_eq!(emptied.edit(&[edit("b", 0..0, "x")]).unwrap().absent_folders().collect::<Vec<_>>(), ["d"]);
    assert_eq!(emptied.with([("d/e/a".into(), base.file(RepoPath::new("d/e/a")))].into()).id(), base.id());
}

#[test]
fn apply_writes_all_or_nothing() {
    let root = tree(&[("a", "1"), ("b", "changed meanwhile")]);
    let change = |path: &str| FileChange {
        is_sha256: false,
        path: path.into(),
        removed: false,
        created: false,
        before: "1".into(),
        after: "2".into(),
    };
    assert_eq!(
        apply(root.path(), &[change("a"), change("b")]).unwrap_err().source().unwrap().to_string(),
        "b:1 has changed"
    );
    assert_eq!(fs::read(root.path().join("a")).unwrap(), b"1");
    assert_eq!(apply(root.path(), &[change("a")]).unwrap().written, ["a"]);
    assert_eq!(apply(root.path(), &[change("a")]).unwrap(), Applied::default());
}

#[test]
fn apply_merges_with_later_changes_or_names_the_line() {
    let lines = |text: &str| text.replace(' ', "\r\n");
    let before = lines("a b c d e f g h ").into();
    let after = lines("a A A b c d e F g h ").into();
    let change = [FileChange { is_sha256: false, path: "f".into(), removed: false, created: false, before, after }];
    for (now, then) in [
        ("0 a b c d e f g H ", Ok("0 a A A b c d e F g H ")),
        ("a b c d e F g H ", Ok("a A A b c d e F g H ")),
        ("a b c d e ff g h ", Err("f:6 has changed")),
    ] {
        let root = tree(&[("f", &lines(now))]);
        let outcome = apply(root.path(), &change)
            .map(|applied| applied.merged)
            .map_err(|error| error.source().unwrap().to_string());
        assert_eq!(outcome, then.map(|_| vec!["f".into()]).map_err(String::from));
        assert_eq!(fs::read_to_string(root.path().join("f")).unwrap(), lines(then.unwrap_or(now)));
        assert!(then.is_err() || apply(root.path(), &change).unwrap() == Applied::default());
    }
}

#[test]
fn a_pin_of_a_settled_tree_still_sees_each_kind_of_change() {
    let root = tree(&[("d/a", "1"), ("d/b", ""), (".gitignore", "\n")]);
    let pins = tree(&[]);
    assert!(Command::new("git").args(["init", "--quiet"]).current_dir(root.path()).status().unwrap().success());
    let after = |path: &str, text: &str| {
        std::thread::sleep(std::time::Duration::from_millis(80));
        drop(pin(root.path(), &pins));
        fs::write(root.path().join(path), text).unwrap();
        let state = pin(root.path(), &pins);
        let shown = |path| format!("{path}={}", String::from_utf8_lossy(&state.read(path).unwrap()));
        state.files().skip(1).map(shown).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(after("d/a", "2"), "d/a=2 d/b=");
    assert_eq!(after("d/c", "3"), "d/a=2 d/b= d/c=3");
    assert_eq!(after(".gitignore", "b\n"), "d/a=2 d/c=3");
    assert_eq!(after(".git/info/exclude", "c\n"), "d/a=2");
}

#[test]
fn fuzzed_patches_are_refused_or_stay_inside_the_repository() {
    let root = tree(&[("a", "1\n2\n3\n"), ("d/b", "x\r\n")]);
    let pins = tree(&[]);
    let base = pin(root.path(), &pins);
    let samples = [
        "diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1,3 +1,3 @@\n 1\n-2\n+4\n 3\n",
        "--- d/b\r\n+++ d/b\r\n@@ -1 +1 @@\r\n-x\r\n+y\r\n",
        "diff --git a/a b/d/c\nsimilarity index 100%\nrename from a\nrename to d/c\n",
        "diff --git a/n b/n\nnew file mode 100755\n--- /dev/null\n+++ b/n\n@@ -0,0 +1 @@\n+new\n\\ No newline at end of file\n",
    ];
    switchback_fuzz::fuzz(&samples, 100, |text| {
        let Ok(state) = State::patched(base.base(), text.as_bytes()) else { return };
        for edit in state.changes() {
            assert!(edit.path.split('/').all(|part| !["", ".", "..", ".git"].contains(&part)));
        }
        assert_eq!(state.changes().is_empty(), patch::text(&state.file_changes()).is_empty());
    });
}

#[test]
fn a_pin_after_any_work_with_git_is_the_same_as_a_new_one() {
    let root = tree(&[("a", "1"), ("d/b", "2"), ("d/e/c", "3"), (".gitignore", "*.log\n"), ("d/x.log", "")]);
    let pins = tree(&[]);
    let listing = |pins: &TempDir| {
        let state = pin(root.path(), pins);
        let entries =
            state.base().entries.iter().map(|it| (it.path.clone(), it.content, it.listed, it.tracked, it.shared));
        (state.id(), Vec::from_iter(entries))
    };
    for script in [
        "git init -q && git add -A && git commit -qm start",
        "echo 4 > d/b && git reset -q --hard",
        "echo 5 > d/new && mv d/new d/b",
        "git add -f d/x.log",
        "git rm -q --cached d/e/c",
        "git reset -q --hard && git checkout -qb other && git mv a d/e/a && git commit -qm moved",
        "git checkout -q -",
        "mkdir d/__pycache__ && touch d/__pycache__/b.pyc",
        "touch d/e/untracked",
        "touch z d/0 d/zz d/e/0 'd/*' d/new.log && rm d/e/untracked",
        "rm d/b d/zz a",
        "git checkout -q d/b",
        "git checkout -q a && mkdir n && touch n/one",
        "rm n/one",
        "echo 0 > d/.gitignore",
        "mv d/e d/f && mkdir d/e && cp d/f/* d/e && rm -r d/f && echo 6 > d/e/c",
        "git -C d/e init -q",
        "rm -rf .git",
    ] {
        let identity =
            ["AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"].map(|it| (format!("GIT_{it}"), "t"));
        let mut shell = Command::new("sh");
        assert!(shell.args(["-c", script]).envs(identity).current_dir(root.path()).status().unwrap().success());
        // Metadata that is this old is trusted.
        std::thread::sleep(std::time::Duration::from_millis(80));
        assert_eq!(listing(&pins), listing(&tree(&[])), "after `{script}`");
    }
}

//! What holds for any edit, patch and merge.

use std::fs;
use std::process::Command;

use proptest::prelude::*;
use proptest::sample::select;
use switchback_events::{Edit, RepoPath};
use switchback_fuzz::seeded;
use switchback_state::{State, hunks, merge, patch};

use crate::{pin, tree};

/// Few kinds of line, so that two files have much in common: with each line end, in Latin-1, and like a patch's own.
fn content() -> impl Strategy<Value = Vec<u8>> {
    const LINES: &[&[u8]] = &[b"a\n", b"b\n", b"a\r\n", b"\n", b"caf\xE9\n", b"x\ry\n", b"-- c\n", b"end"];
    prop::collection::vec(select(LINES), 0..10).prop_map(|lines| lines.concat())
}

fn with_file(state: &State, path: &str, content: Option<&[u8]>) -> State {
    state.with([(path.into(), content.map(|content| (content.to_vec(), 0o644)))].into())
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn the_edit_between_two_contents_makes_the_second(old in content(), new in content()) {
        prop_assert_eq!(Edit::apply(&old, &[Edit::between(RepoPath::new("f"), &old, &new)]), Some(new));
    }

    #[test]
    fn the_hunks_between_two_contents_make_the_second(old in content(), new in content()) {
        prop_assert_eq!(Edit::apply(&old, &hunks(RepoPath::new("f"), &old, &new)), Some(new));
    }

    #[test]
    fn a_state_is_named_by_its_content_whatever_the_way_there(detour in content(), end in content()) {
        let start = State::in_memory([("f", "a\nb\n")]);
        let direct = with_file(&start, "f", Some(&end));
        let roundabout = with_file(&with_file(&start, "f", Some(&detour)), "f", Some(&end));
        prop_assert_eq!(direct.id(), roundabout.id());
        prop_assert_eq!(start.changed(&start.changes_to(&direct)).map(|state| state.id()), Some(direct.id()));
    }
}

// Each of these cases runs git.
proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn git_applies_every_patch(
        path in select(&["plain.py", "with space.py", "d/\u{e9}\"q\\.py", "tab\there"][..]),
        (start, distance) in (content(), 0..10usize),
        old in prop::option::weighted(0.85, [content(), content()]),
        new in prop::option::weighted(0.85, [content(), content()]),
        object_format in select(&["sha1", "sha256"][..]),
    ) {
        let whole = |[first, last]: [Vec<u8>; 2]| [start.clone(), first, b"same\n".repeat(distance), last].concat();
        let [old, new] = [old, new].map(|parts| parts.map(whole));
        prop_assume!(old != new);
        let root = tree(&[("d/keep", "")]);
        let pins = tree(&[]);
        let git = |args: &[&str]| Command::new("git").args(args).current_dir(root.path()).output().unwrap();
        git(&["init", "--template=", "--object-format", object_format]);
        let before = with_file(&pin(root.path(), &pins), path, old.as_deref());
        let changes = before.changes_to(&with_file(&before, path, new.as_deref()));
        for text in [patch::bytes(&changes), patch::text(&changes).into_bytes()] {
            let file = root.path().join(path);
            match &old {
                Some(old) => fs::write(&file, old).unwrap(),
                None => drop(fs::remove_file(&file)),
            }
            fs::write(root.path().join("patch"), &text).unwrap();
            let output = git(&["apply", "patch"]);
            prop_assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stderr, text].concat()));
            prop_assert_eq!(&fs::read(&file).ok(), &new);
        }
    }

    #[test]
    fn a_merge_keeps_changes_that_are_apart(top in "[a-c\n]{0,8}", bottom in "[a-c\n]{0,8}") {
        let file = |top: &str, bottom: &str| format!("{top}\n1\n2\n3\n{bottom}\n").into_bytes();
        let merged = merge(&file("top", "bottom"), &file(&top, "bottom"), &file("top", &bottom)).unwrap();
        prop_assert_eq!(merged, Ok(file(&top, &bottom)));
    }

    #[test]
    fn a_merge_never_picks_one_of_two_changes_of_a_line(ours in "[a-c]{1,4}", theirs in "[d-f]{1,4}", above in 0..5usize) {
        let file = |line: &str| format!("{}{line}\nend\n", "same\n".repeat(above)).into_bytes();
        prop_assert_eq!(merge(&file("line"), &file(&ours), &file(&theirs)).unwrap(), Err(above + 1));
    }
}

use switchback_events::RepoPath;

use crate::checks::{check_measures, dependencies, have_same_shape};

#[test]
fn branches_and_source_lines_are_counted() {
    let code = "fn f(a: &&u8) {\n  if a && b {\n    g(|| 1);\n  }\n}\n#[cfg(test)]\nmod tests { fn t() { loop {} } }";
    check_measures(RepoPath::new("a.rs"), code, "f 3 3");
}

#[test]
fn a_local_name_is_part_of_a_shape_only_where_its_spelling_matters() {
    let other = "fn f() -> u8 {\n let mut b = 1; // So.\n b += 1;\n b\n}";
    assert!(have_same_shape(RepoPath::new("a.rs"), "fn f() -> u8 { let mut a = 1; a += 1; a }", other));
    for code in ["fn f() -> S { let @ = 1; S { @ } }", "fn f() { let @ = 1; println!(\"{a}\") }"] {
        assert!(!have_same_shape(RepoPath::new("a.rs"), &code.replace('@', "a"), &code.replace('@', "b")), "{code}");
    }
}

#[test]
fn a_manifest_gives_only_the_dependencies_from_outside() {
    let manifest =
        "[package]\nversion = '1'\n[target.x.dev-dependencies]\na = '1'\nb.path = '../b'\nc.workspace = true";
    assert_eq!(dependencies(RepoPath::new("Cargo.toml"), manifest), "a 1");
}

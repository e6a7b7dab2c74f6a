//! Plug-in gates. The recipes are read from the manual.

use crate::checking::check;
use crate::project::{MANIFEST, Project, assert_says, repository};

/// A project whose settings are the manual's recipe for a tool.
fn with_recipe(name: &str, files: &[(&str, &str)]) -> Project {
    let manual = std::fs::read_to_string(repository().join("docs/check.md")).unwrap();
    let mut recipes = manual.split("[[plugin]]\n").filter_map(|part| part.split("```").next());
    let recipe = recipes.find(|recipe| recipe.starts_with(&format!("name = \"{name}\""))).unwrap();
    Project::quick(&[files, &[("switchback.toml", &format!("[[plugin]]\n{recipe}"))]].concat())
}

#[test]
fn ruff_blames_only_what_is_new() {
    let project = with_recipe("ruff", &[("old file.py", "import os\n\n\ndef f():\n    return 1\n")]);
    project.git(&["mv", "old file.py", "new file.py"]);
    project.edit("new file.py", "import os", "# Moved.\nimport os");
    check(&project, "accepted");
    project.edit("new file.py", "return 1", "return missing");
    assert_eq!(check(&project, "rejected"), ["plugins new file.py:6"]);
}

#[test]
fn a_change_cannot_loosen_the_settings_that_it_is_checked_by() {
    let project = with_recipe("ruff", &[("a.py", "def f():\n    return 1\n")]);
    project.write("ruff.toml", "lint.ignore = [\"F821\"]\n");
    project.edit("a.py", "return 1", "return 2");
    check(&project, "accepted");
    project.edit("a.py", "return 2", "return missing");
    assert_eq!(check(&project, "review"), ["plugins a.py:2"]);
}

#[test]
fn a_plugin_that_breaks_is_no_pass_and_cannot_write_the_tree() {
    let settings = r#"[[plugin]]
name = "mine"
command = '''touch made; grep -q broken a.py && { echo no licence >&2; exit 0; }
grep -q todo a.py && echo '{"findings": [{"path": "./a.py", "line": 2, "message": "a todo"}]}' || echo []'''
"#;
    let project = Project::quick(&[("switchback.toml", settings), ("a.py", "x = 1\n")]);
    project.write("a.py", "x = 1\ntodo = 2\n");
    assert_eq!(check(&project, "rejected"), ["plugins a.py:2"]);
    project.write("a.py", "broken = 1\n");
    assert_says(project.judge(&["check"], "review"), &["mine gave no report", "no licence"]);
    assert!(!project.root.join("made").exists());
}

#[test]
#[ignore = "second tier"]
fn clippy_blames_only_what_is_new() {
    let project = with_recipe("clippy", &[MANIFEST, ("src/lib.rs", "pub fn f() -> u8 {\n    return 1;\n}\n")]);
    project.edit("src/lib.rs", "pub fn f", "pub fn g(v: &[u8]) -> bool {\n    v.len() == 0\n}\n\npub fn f");
    assert_eq!(check(&project, "review"), ["plugins src/lib.rs:2"]);
    project.edit("src/lib.rs", "v.len() == 0", "v.is_empty()");
    check(&project, "accepted");
}

#[test]
#[ignore = "second tier"]
fn bandit_blames_only_what_is_new() {
    let project = with_recipe("bandit", &[("a.py", "import hashlib\n\nx = hashlib.md5(b'')\n")]);
    project.edit("a.py", "x =", "y = eval(input())\nx =");
    assert_eq!(check(&project, "review"), ["plugins a.py:3"]);
}

#[test]
#[ignore = "second tier"]
fn cargo_audit_finds_a_version_that_its_database_warns_of() {
    let source = "source = \"registry+https://github.com/rust-lang/crates.io-index\"";
    let lock = format!("version = 3\n\n[[package]]\nname = \"leaky\"\nversion = \"1.0.0\"\n{source}\n");
    let advisory = "```toml\n[advisory]\nid = \"RUSTSEC-2026-9999\"\npackage = \"leaky\"\ndate = \"2026-01-01\"\n\n\
                    [versions]\npatched = [\">= 1.0.0\"]\n```\n\n# It leaks\n\nMade up for this test.\n";
    let project =
        with_recipe("audit", &[MANIFEST, ("Cargo.lock", &lock), ("db/crates/leaky/RUSTSEC-2026-9999.md", advisory)]);
    project.edit("switchback.toml", "~/.cargo/advisory-db", "db");
    project.commit();
    project.edit("Cargo.lock", "1.0.0", "0.9.0");
    assert_says(project.judge(&["check"], "rejected"), &["audit RUSTSEC-2026-9999"]);
}

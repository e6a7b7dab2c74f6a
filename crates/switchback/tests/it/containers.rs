//! Under Docker's default restrictions, the portable back end gives the verdicts that the overlay gives.

use std::path::Path;

use serde_json::Value;

use crate::checkouts::with_submodules;
use crate::project::{BUGGY, Project, RIGHT, Ran, TEST, assert_says};

fn in_container(project: &Project, folder: &Path, args: &[&str]) -> Value {
    let mut python = project.program("python");
    python.args(["-c", include_str!("like_docker.py"), env!("CARGO_BIN_EXE_switchback"), "--json"]);
    Ran::of(python.args(args).current_dir(folder)).json()
}

/// The tests are green. They stay so with a harmless change of `source`, and a breaking one is seen.
#[track_caller]
fn check(project: &Project, folder: &Path, source: &str) {
    for (code, verdict) in [(RIGHT.replace("a + b", "b + a"), "accepted"), (BUGGY.into(), "rejected")] {
        std::fs::write(folder.join(source), code).unwrap();
        let outcome = in_container(project, folder, &["verify", "--base", "HEAD"]);
        assert_eq!(outcome["verdict"], verdict, "{outcome:#}");
        assert_eq!(outcome["already_red"], serde_json::json!([]), "{outcome:#}");
        assert_says(&outcome["notes"], &["using the portable sandbox"]);
    }
}

#[test]
fn doctor_names_the_flags_and_finds_the_tests_contained() {
    let project = Project::quick_calc();
    let report = in_container(&project, &project.root, &["doctor"]);
    assert_eq!(report["backend"], "portable");
    for name in ["containment", "network", "suite", "rollback", "same-results"] {
        assert_eq!(crate::sandboxes::check(&report, name)["status"], "ok", "{report:#}");
    }
    assert_says(report, &["seccomp=unconfined"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn an_installed_copy_and_a_file_beside_the_repository() {
    let project = Project::quick(&[
        ("src/calc/__init__.py", RIGHT),
        ("pyproject.toml", "[project]\nname = \"calc\"\n"),
        ("test_calc.py", &format!("{TEST}\nassert open('../rates/vat').read() == '20'\n")),
        (".gitignore", ".venv/\n"),
        ("../rates/vat", "20"),
    ]);
    let install = "python -m venv --without-pip .venv && cd .venv/lib/*/site-packages && cp -r \"$OLDPWD/src/calc\" . && \
                   python -c 'import site; print(site.getsitepackages()[0])' > tools.pth";
    assert_eq!(Ran::of(project.program("sh").args(["-c", install])).status, 0);
    check(&project, &project.root, "src/calc/__init__.py");
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_submodule_in_a_linked_worktree() {
    let (project, _sources) = with_submodules();
    let asks_git =
        "import subprocess\nsubprocess.run(['git', '-C', 'outer/inner', 'describe', '--always'], check=True)\n";
    project.write("test_calc.py", format!("{asks_git}{TEST}"));
    project.commit();
    project.git(&["worktree", "add", "--quiet", "--detach", "../trees/linked"]);
    let update = ["submodule", "--quiet", "update", "--init", "--recursive"];
    project.git(&[&["-C", "../trees/linked", "-c", "protocol.file.allow=always"], &update[..]].concat());
    check(&project, &project.beside("trees/linked"), "outer/inner/ops.py");
}

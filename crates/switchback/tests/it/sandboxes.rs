//! Choosing a back end, telling its faults from the project's, and keeping its disk in order.

use std::fs;
use std::net::TcpListener;

use crate::project::{BUGGY, MANIFEST, Project, Ran, TEST, assert_says, has_overlay};

pub(crate) fn check<'a>(report: &'a serde_json::Value, name: &str) -> &'a serde_json::Value {
    report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name).unwrap()
}

#[test]
#[ignore = "second tier: it is slow"]
fn where_the_kernel_refuses_auto_falls_back_and_overlay_does_not() {
    let project = Project::quick_calc();
    let refused = |args: &[&str]| {
        if !has_overlay() {
            return project.run(args);
        }
        // A namespace of the test's own, in which no further one may be made.
        let script = "echo 0 > /proc/sys/user/max_user_namespaces && exec \"$@\"";
        Ran::of(
            project
                .program("unshare")
                .args(["-Ur", "sh", "-c", script, "sh", env!("CARGO_BIN_EXE_switchback")])
                .args(args),
        )
    };
    assert_says(
        refused(&["--json", "--backend", "overlay", "fix"]).ends("error"),
        &["refuses the overlay", "cannot", "--backend portable"],
    );
    let ran = refused(&["--json", "fix"]);
    ran.ends("fixed");
    assert_eq!(ran.stderr.matches("using the portable sandbox").count(), 1);
    let report = refused(&["--json", "doctor"]).json();
    assert_eq!(report["backend"], "portable");
    assert_says(check(&report, "overlay"), &["refused: cannot", "sysctl"]);
}

#[test]
fn rust_is_mended_on_the_portable_back_end() {
    let project = Project::quick(&[
        MANIFEST,
        ("src/lib.rs", "pub fn two() -> u8 {\n    3\n}\n#[test]\nfn is_two() {\n    assert_eq!(two(), 2);\n}\n"),
    ]);
    let before = project.snapshot();
    assert_says(&project.fix(&["--backend", "portable"], "fixed")["looked"][0], &["red tests run it"]);
    assert_eq!(project.snapshot(), before);
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_suite_that_renames_a_folder_is_mended_in_a_copy() {
    let tests = format!("{TEST}\nimport os\ndef test_moves():\n    os.rename('data', 'moved')\n");
    let run = Project::quick(&[("calc.py", BUGGY), ("test_calc.py", &tests), ("data/file", "")]).fix(&[], "fixed");
    assert_says(&run["checked"], &["2 stayed green"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_failure_that_the_sandbox_causes_reaches_no_worker() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!("socket.create_connection(('127.0.0.1', {}))", server.local_addr().unwrap().port());
    for (body, advice) in [("os.environ['MY_TOKEN']", "pass_env"), (&connect, "host_ports")]
        .into_iter()
        .take(1 + usize::from(has_overlay()))
    {
        let project = Project::quick(&[
            ("calc.py", BUGGY),
            ("test_it.py", &format!("import os, socket, calc\ndef test_it(): {body}\n")),
        ]);
        let run = |args: &[&str]| Ran::of(project.switchback(args).env("MY_TOKEN", "x"));
        assert_says(
            run(&["--json", "fix", "--worker-cmd", &project.worker("")]).ends("error"),
            &["because of the sandbox", advice],
        );
        assert!(project.requests().is_empty());
        let ran = run(&["--json", "doctor"]);
        assert_eq!(ran.status, 1);
        assert_says(check(&ran.json(), "same-results"), &["failed", "test_it", advice]);
    }
}

#[test]
fn doctor_passes_a_sound_project_and_notices_tests_that_ignore_the_source() {
    let project = Project::quick_calc();
    let before = project.snapshot();
    let ran = project.run(&["--json", "doctor"]);
    assert_eq!(ran.status, 0, "{}", ran.stderr);
    for name in ["containment", "network", "suite", "rollback", "same-results"].iter() {
        assert_eq!(check(&ran.json(), name)["status"], "ok");
    }
    assert_eq!(project.snapshot(), before);
    project.write("test_calc.py", "def test_nothing(): pass\n");
    assert_eq!(check(&project.run(&["--json", "doctor"]).json(), "rollback")["status"], "failed");
}

#[test]
#[ignore = "second tier: it is slow"]
fn two_runs_at_once_can_bind_one_port() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let tests = TEST.replace("def test_add():\n", &format!("import socket, time\ndef test_add():\n    held = socket.create_server(('127.0.0.1', {port})); time.sleep(0.05); held.close()\n"));
    let project = Project::quick(&[("calc.py", BUGGY), ("test_calc.py", &tests)]);
    project.fix(&["--backend", "portable", "--jobs", "2"], "fixed");
    if has_overlay() {
        std::thread::scope(|scope| (0..2).for_each(|_| _ = scope.spawn(|| project.fix(&["--jobs", "2"], "fixed"))));
    }
}

#[test]
fn a_huge_file_is_shared_and_gc_frees_the_rest() {
    let project = Project::quick_calc();
    fs::File::create(project.root.join("huge")).unwrap().set_len(11 << 30).unwrap();
    let ran = project.run(&["exec", "--", "stat", "-L", "-c", "%s", "huge"]);
    assert_eq!(ran.text().trim(), (11u64 << 30).to_string());
    assert_says(ran.stderr, &["shared read-only", "huge"]);
    (0..2).for_each(|_| _ = project.fix(&["--", "true"], "nothing-to-fix"));

    let collected = project.run(&["--json", "gc", "--keep-runs", "1"]).json();
    assert_eq!((&collected["copies"], &collected["runs"]), (&1.into(), &1.into()));
    assert!(collected["bytes"].as_u64().unwrap() < 10 << 20);
    assert_eq!(project.run(&["--json", "runs"]).json()["runs"].as_array().unwrap().len(), 1);
    assert_eq!(project.run(&["exec", "--", "cat", "calc.py"]).text(), BUGGY);
}

#[test]
fn a_full_disk_is_a_clear_error_and_costs_nothing_later() {
    if !has_overlay() {
        return;
    }
    let project = Project::quick_calc();
    project.write("data", vec![7; 3 << 20]);
    fs::create_dir(project.beside("home")).unwrap();
    // A small disk of the test's own, which then grows.
    let script = r#"mount -t tmpfs -o size=1m none "$SWITCHBACK_HOME" && "$0" --json fix >&2; test $? = 2 &&
        mount -o remount,size=64m "$SWITCHBACK_HOME" && "$0" --json fix"#;
    let ran = Ran::of(project.program("unshare").args(["-Urm", "sh", "-c", script, env!("CARGO_BIN_EXE_switchback")]));
    assert_says(&ran.stderr, &["No space left on device", "free some"]);
    ran.ends("fixed");
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_repeated_run_skips_what_failed_until_the_environment_changes() {
    let project = Project::quick(&[("calc.py", BUGGY), ("test_calc.py", &TEST.replace("== 5", "== 'five'"))]);
    let worker = project.worker("print(f'def add(a, b):\\n    return {call}')");
    let counts = |mode: &str| {
        let _ = fs::remove_file(project.beside("requests"));
        let args = ["--json", "fix", "--no-templates", "--jobs=1", "--max-calls=2", "--worker-cmd", &worker];
        let run = Ran::of(project.switchback(&args).env("MODE", mode)).ends("not-fixed");
        ["candidates", "cached"].map(|name| run["stats"][name].as_u64().unwrap())
    };
    assert_eq!([counts("a"), counts("a"), counts("b")], [[2, 0], [0, 2], [2, 0]]);
}

#[test]
fn a_home_on_an_overlay_gives_way_to_the_portable_back_end() {
    if !has_overlay() {
        return;
    }
    let project = Project::plain("project", &[("file", "")]);
    let script = "cd ..; mkdir home lower top; mount -t tmpfs none top; mkdir top/upper top/work; \
                  mount -t overlay none home -o lowerdir=lower,upperdir=top/upper,workdir=top/work && cd project && exec \"$@\"";
    let command = ["-Urm", "sh", "-c", script, "sh", env!("CARGO_BIN_EXE_switchback"), "--json", "exec", "--", "true"];
    let run = Ran::of(project.program("unshare").args(command)).json();
    assert_eq!(run["backend"], "portable", "{run}");
    assert_says(&run["notes"], &["is on an overlay", "SWITCHBACK_HOME"]);
}

#[test]
fn the_apparmor_script_writes_a_profile_for_this_executable_and_loads_it() {
    let project = Project::plain("project", &[]);
    let script = project.run(&["apparmor"]).text().replace("/etc/apparmor.d/", "./");
    let ran = Ran::of(project.program("sh").args(["-c", &format!("apparmor_parser() {{ cat \"$2\"; }}\n{script}")]));
    let program = std::fs::canonicalize(env!("CARGO_BIN_EXE_switchback")).unwrap();
    assert_says(ran.text(), &[&format!("profile switchback {program:?} flags=(unconfined) {{\n  userns,\n}}")]);
}

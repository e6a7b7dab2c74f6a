//! Ways to test code other than the state's own.

use std::path::Path;
use std::process::Command;

use switchback_cancel::Cancel;
use switchback_runners::{Mode, Suite};
use switchback_sandbox::{Cache, SandboxSettings};
use switchback_state::State;

use crate::{Fixture, MANIFEST, edited, is_green, plan, run, tool};

const PYTHON: [(&str, &str); 2] =
    [("m.py", "def f():\n    return 0\n"), ("test_m.py", "import m\ndef test_f(): assert m.f() % 2\n")];
const RUST: &str = "pub fn f() -> u8 { 0 }\n#[test] fn odd() { assert_eq!(f() % 2, 1) }\n";

/// Tests states of equal size in quick succession, of which every other one is right.
fn alternate(suite: &Suite, path: &str, mode: Mode) {
    for digit in 0..6 {
        let state = edited(suite.base(), path, "0", &digit.to_string());
        assert_eq!(is_green(&run(suite, &state, mode)), digit % 2 == 1, "{digit}");
    }
}

fn cache_of(suite: &Suite, state: &State, parent: Option<&Cache>) -> Cache {
    let mut view = suite.sandbox().view_to_keep(state, parent).unwrap();
    suite.runner().warm(&mut view, &Default::default(), &Cancel::default()).unwrap();
    view.keep(&|path| suite.runner().is_output(path)).unwrap()
}

fn passes_over(suite: &Suite, state: &State, cache: &Cache) -> bool {
    let mut view = suite.sandbox().view(state, Some(cache)).unwrap();
    is_green(&suite.runner().run(&mut view, state, &plan(Mode::Cold), &Cancel::default()).unwrap())
}

#[test]
fn an_ignored_module_is_seen_to_be_loaded_however_fresh_its_bytecode_is() {
    let test =
        "import unittest\nimport lib.ops\nclass T(unittest.TestCase):\n    def test_a(self): open('.env').close()\n";
    let files =
        [("test_m.py", test), ("lib/ops.py", ""), ("lib/idle.py", ""), (".env", ""), (".gitignore", "lib/\n.env\n")];
    for fixture in Fixture::each(&files) {
        assert!(Command::new("git").args(["init", "--quiet"]).current_dir(fixture.root()).status().unwrap().success());
        let suite = fixture.suite(&[&tool("python"), "-m", "unittest"], SandboxSettings::default());
        // Each run leaves bytecode for the next, most likely within the same second.
        for _ in 0..3 {
            let inputs = suite.ignored_inputs(suite.base(), &plan(Mode::Cold), &Cancel::default()).unwrap();
            assert_eq!(Vec::from_iter(inputs), [".env", "lib/ops.py"]);
        }
    }
}

#[test]
#[ignore = "second tier: it is slow"]
fn edits_of_one_size_within_a_second_reuse_no_bytecode() {
    for fixture in Fixture::each(&PYTHON) {
        let suite = fixture.pytest(&[]);
        alternate(&suite, "m.py", Mode::Cold);
        alternate(&suite, "m.py", Mode::Fast);
    }
}

#[test]
#[ignore = "second tier: it is slow"]
fn what_the_user_builds_meanwhile_is_not_tested() {
    for fixture in Fixture::each(&[MANIFEST, ("src/lib.rs", RUST)]) {
        let cargo_test = || {
            Command::new("cargo")
                .args(["test", "--offline"])
                .env_remove("CARGO_TARGET_DIR")
                .current_dir(fixture.root())
                .output()
                .unwrap()
                .status
                .success()
        };
        assert!(!cargo_test());
        // The first pin of a file gives it a new time anyway; a later one must too.
        std::thread::sleep(std::time::Duration::from_secs(3));
        drop(fixture.base());
        assert!(!cargo_test());
        let suite = fixture.cargo();
        fixture.write("src/lib.rs", &RUST.replace("{ 0 }", "{ 1 }"));
        assert!(cargo_test());
        assert!(!is_green(&run(&suite, suite.base(), Mode::Cold)));
        assert!(is_green(&run(&suite, &edited(suite.base(), "src/lib.rs", "0", "3"), Mode::Cold)));
    }
}

#[test]
fn a_file_reverted_over_an_ancestors_cache_is_built_again() {
    let rust = Fixture::new(&[MANIFEST, ("src/lib.rs", RUST)]);
    let python = Fixture::new(&PYTHON);
    for (suite, path) in [(rust.cargo(), "src/lib.rs"), (python.pytest(&[]), "m.py")] {
        let fixed = edited(suite.base(), path, "0", "1");
        let cache = cache_of(&suite, &fixed, Some(&cache_of(&suite, suite.base(), None)));
        assert!(passes_over(&suite, &fixed, &cache));
        assert!(!passes_over(&suite, suite.base(), &cache));
        assert!(!passes_over(&suite, &edited(&fixed, path, "1", "2"), &cache));
    }
}

#[test]
fn the_live_tree_does_not_show_through() {
    let test = "import m, os\ndef test_f(): assert m.f() or os.path.exists('new.txt')\n";
    for fixture in Fixture::each(&[PYTHON[0], ("test_m.py", test)]) {
        let suite = fixture.pytest(&[]);
        fixture.write("m.py", "def f():\n    return 1\n"); // In place, which a hard link would pass on.
        fixture.write("new.txt", "");
        assert!(!is_green(&run(&suite, suite.base(), Mode::Cold)));
    }
}

#[test]
#[ignore = "second tier: it is slow"]
fn an_editable_install_and_its_scripts_run_the_states_code() {
    let test = "import pkg, subprocess\ndef test_f(): assert pkg.f() % 2\ndef test_script(): assert int(subprocess.check_output('.venv/bin/show')) % 2\n";
    for fixture in Fixture::each(&[("src/pkg/__init__.py", PYTHON[0].1), ("tests/test_pkg.py", test)]) {
        let venv = fixture.root().join(".venv");
        assert!(
            Command::new(tool("python")).args(["-m", "venv", "--without-pip"]).arg(&venv).status().unwrap().success()
        );
        let site = |python: &Path| {
            let output =
                Command::new(python).args(["-c", "import site; print(site.getsitepackages()[0], end='')"]).output();
            String::from_utf8(output.unwrap().stdout).unwrap()
        };
        let paths = format!("{}/src\n{}\n", fixture.root().display(), site(tool("python").as_ref()));
        fixture.write(&format!("{}/editable.pth", site(&venv.join("bin/python"))), &paths);
        fixture.write(".venv/bin/show", &format!("#!{}/bin/python\nimport pkg\nprint(pkg.f())\n", venv.display()));
        std::fs::set_permissions(venv.join("bin/show"), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        alternate(&fixture.suite(&[], crate::SandboxSettings::default()), "src/pkg/__init__.py", Mode::Cold);
    }
}

#[test]
fn a_fork_server_that_loaded_the_project_too_soon_is_not_used() {
    let fixture = Fixture::new(&[("m.py", "N = 0\ndef f():\n    return N\n"), PYTHON[1]]);
    alternate(&fixture.pytest(&["-p", "m"]), "m.py", Mode::Fast);
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_fork_server_swaps_no_code_that_ran_while_loading() {
    for code in [
        "N = 0\ndef f():\n    return N\n",
        "def g():\n    return 0\nN = g()\ndef f():\n    return N\n",
        "def f(n=0):\n    return n\n",
        "def make():\n    def inner():\n        return 0\n    return inner\nf = make()\n",
        "\nclass A:\n    def g(self):\n        '''0'''\n        return 1\nf = lambda: int(A.g.__doc__)\n",
        "\nclass A:\n    __n = 8\n    def g(self):\n        return self.__n + 0 if super() else None\nf = A().g\n",
    ] {
        let fixture = Fixture::new(&[("m.py", code), PYTHON[1]]);
        alternate(&fixture.pytest(&[]), "m.py", Mode::Fast);
    }
}

#[test]
#[ignore = "second tier: it is slow"]
fn nothing_that_a_test_writes_reaches_the_next_state() {
    let test = "\
import os, tempfile, m
MARKS = ['mark', os.path.join(tempfile.gettempdir(), 'switchback-test-mark')]
open('loaded', 'w').close()
def test_f():
    assert not any(map(os.path.exists, MARKS)) and os.path.exists('loaded')
    for mark in MARKS: open(mark, 'w').close()
    open('m.py', 'w').write('def f(): return 1')
    assert m.f() % 2
";
    for fixture in Fixture::each(&[PYTHON[0], ("test_m.py", test)]) {
        let suite = fixture.pytest(&[]);
        alternate(&suite, "m.py", Mode::Fast);
        assert_eq!(run(&suite, suite.base(), Mode::Cold).written, ["m.py"]);
        assert!(!fixture.root().join("mark").exists());
    }
}

#[test]
fn a_build_serves_descendants_and_never_a_sibling() {
    let code = "pub const A: u8 = 1;\npub const B: u8 = 1;\n#[test]\nfn sum() {\n    assert_eq!(A + B, 5);\n}\n";
    let fixture = Fixture::new(&[MANIFEST, ("src/lib.rs", code)]);
    let suite = fixture.suite(&["cargo", "test", "--lib"], SandboxSettings::default());
    let parent = edited(suite.base(), "src/lib.rs", "A: u8 = 1", "A: u8 = 4");
    suite.warm(&parent, &Cancel::default()).unwrap();
    let compiles = |state| {
        suite.run_plain(state, &[], std::time::Duration::from_secs(60), &Cancel::default()).unwrap()[0]
            .output
            .text
            .contains("Compiling")
    };
    assert_eq!(compiles(&parent), suite.sandbox().settings().backend != switchback_sandbox::Backend::Overlay);
    assert!(is_green(&run(&suite, &parent, Mode::Cold)));
    for other in [edited(&parent, "src/lib.rs", "= 4", "= 1"), edited(suite.base(), "src/lib.rs", "= 1", "= 3")] {
        assert!(!is_green(&run(&suite, &other, Mode::Cold)));
    }
}

#[test]
fn a_test_that_needs_pytests_hooks_gets_them_in_a_fork() {
    let tests = "import logging, pytest\nfrom lib import f\n\
        def test_by_name(request):\n    log = request.getfixturevalue('caplog')\n    logging.error(f())\n    assert log.messages == ['2']\n\
        def test_output(capsys):\n    print(f())\n    assert capsys.readouterr().out == '2\\n'\n\
        @pytest.mark.xfail\ndef test_marked():\n    assert not f()\n";
    let fixture = Fixture::new(&[("lib.py", "\n\ndef f():\n    return 1\n"), ("test_lib.py", tests)]);
    let suite = fixture.pytest(&[]);
    assert!(is_green(&run(&suite, &edited(suite.base(), "lib.py", "1", "2"), Mode::Fast)));
}

//! Each side runs its own code: not the user's last build, an installed copy, the live tree or an ignored file.

use crate::project::{BUGGY, MANIFEST, Project, RIGHT, Ran, assert_says, repository, tools};

const UNITTEST: &str = "[test]\ncommand = [\"python\", \"-m\", \"unittest\"]\n";
const TEST: &str = "import unittest\nfrom calc import add\n\nclass T(unittest.TestCase):\n    def test_add(self):\n        assert add(2, 3) == 5\n        assert add(7, 1) == 8\n\n    def test_zero(self):\n        assert add(0, 0) == 0\n";
const C_SOURCE: &str = "int add(int a, int b) { return a + b; }\n";
const NODE_TEST: &str = "const test = require('node:test'), assert = require('node:assert'), { add } = require('LIBRARY');\ntest('adds', () => { assert.equal(add(2, 3), 5); assert.equal(add(7, 1), 8); });\ntest('zero', () => assert.equal(add(0, 0), 0));\n";
const JS_SOURCE: &str = "exports.add = function (a, b) {\n  return a + b;\n};\n";

#[track_caller]
fn shell(project: &Project, script: &str) {
    let ran = Ran::of(project.program("sh").args(["-c", script]));
    assert_eq!(ran.status, 0, "{script}: {}", ran.stderr);
}

/// The user last ran `build` on the base for one back end, and on the breaking change for the other.
#[track_caller]
fn check_both_ways(project: &Project, source: &str, build: &str) {
    shell(project, build);
    for backend in ["auto", "portable"] {
        project.edit(source, "a + b", "b + a");
        assert_says(
            &project.verify(&["--backend", backend], "accepted")["checked"],
            &[&format!("the tests load {source}")],
        );
        project.edit(source, "b + a", "a * b");
        assert_says(&project.verify(&["--backend", backend], "rejected")["findings"], &["it breaks"]);
        shell(project, build);
        project.edit(source, "a * b", "a + b");
    }
}

fn with_c_library(more: &[(&str, &str)]) -> Project {
    let calc = "import ctypes\n\nadd = ctypes.CDLL('./libsum.so').add\n";
    let files = [
        ("sum.c", C_SOURCE),
        ("calc.py", calc),
        ("test_calc.py", TEST),
        (".gitignore", "*.so\n"),
        ("switchback.toml", UNITTEST),
    ];
    Project::quick(&[&files[..], more].concat())
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_makefiles_default_target_is_built_on_each_side() {
    let project = with_c_library(&[("Makefile", "libsum.so: sum.c\n\tcc -shared -fPIC -o $@ $<\n")]);
    check_both_ways(&project, "sum.c", "make -B");
}

#[test]
fn a_generated_module_of_the_same_size_and_time_does_not_run_as_old_bytecode() {
    let build = "cp calc.in calc.py && touch -t 202001010000 calc.py";
    let settings = format!("{UNITTEST}build = [\"sh\", \"-c\", \"{build}\"]\n");
    let files = [("calc.in", RIGHT), ("test_calc.py", TEST), (".gitignore", "calc.py\n__pycache__\n")];
    let project = Project::quick(&[&files[..], &[("switchback.toml", &settings)]].concat());
    shell(&project, &format!("{build} && python -m compileall -q calc.py"));
    project.edit("calc.in", "a + b", "a * b");
    for backend in ["auto", "portable"] {
        assert_says(&project.verify(&["--backend", backend], "rejected")["findings"], &["it breaks"]);
    }
}

#[test]
#[ignore = "second tier: it is slow"]
fn an_old_build_that_cannot_be_renewed_needs_review_until_the_build_is_named() {
    let project = with_c_library(&[]);
    let build = "cc -shared -fPIC -o libsum.so sum.c";
    shell(&project, build);
    project.edit("sum.c", "a + b", "a - b");
    for backend in ["auto", "portable"] {
        assert_says(
            &project.verify(&["--backend", backend], "review")["findings"],
            &["libsum.so", "sum.c", "`build = "],
        );
    }
    shell(&project, build);
    project.commit();
    assert_says(&project.fix(&["--time", "20"], "not-fixed")["notes"], &["the red tests load libsum.so", "`build = "]);
    project.write("switchback.toml", format!("{UNITTEST}build = [\"{build}\"]\n"));
    project.commit();
    project.edit("sum.c", "a - b", "a + b");
    assert_says(&project.verify(&[], "accepted")["checked"], &["built afresh with `cc -shared"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn an_extension_module_is_built_even_without_setuptools() {
    let module = "#include <Python.h>\nstatic PyObject *add(PyObject *self, PyObject *args) {\n  int a, b;\n  return PyArg_ParseTuple(args, \"ii\", &a, &b) ? PyLong_FromLong(a + b) : 0;\n}\nstatic PyMethodDef methods[] = {{\"add\", add, METH_VARARGS}, {0}};\nstatic PyModuleDef module = {PyModuleDef_HEAD_INIT, \"_sum\", 0, -1, methods};\nPyMODINIT_FUNC PyInit__sum(void) { return PyModule_Create(&module); }\n";
    let setup = "from setuptools import Extension, setup\n\nsetup(name='calc', ext_modules=[Extension('calc._sum', ['calc/_sum.c'])])\n";
    let project = Project::quick(&[
        ("calc/_sum.c", module),
        ("calc/__init__.py", "from ._sum import add\n"),
        ("setup.py", setup),
        ("test_calc.py", TEST),
        (".gitignore", "*.so\nbuild/\n.venv/\n"),
        ("switchback.toml", &UNITTEST.replace("\"python", "\".venv/bin/python")),
    ]);
    shell(&project, "python -m venv --without-pip .venv");
    let flags = "import sysconfig as s; print('-I' + s.get_paths()['include'], '-o', 'calc/_sum' + s.get_config_var('EXT_SUFFIX'))";
    check_both_ways(&project, "calc/_sum.c", &format!("cc -shared -fPIC calc/_sum.c $(python -c \"{flags}\")"));
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_maturin_project_is_built_with_cargo() {
    let calc = "import ctypes, glob\n\nadd = ctypes.CDLL(glob.glob('./calc/_sum.*')[0]).add\n";
    let project = Project::quick(&[
        (MANIFEST.0, &format!("{}\n[lib]\ncrate-type = [\"cdylib\"]\n", MANIFEST.1)),
        ("src/lib.rs", "#[no_mangle]\npub extern \"C\" fn add(a: i32, b: i32) -> i32 {\n    a + b\n}\n"),
        (
            "pyproject.toml",
            "[build-system]\nbuild-backend = \"maturin\"\n\n[tool.maturin]\nmodule-name = \"calc._sum\"\n",
        ),
        ("calc/__init__.py", calc),
        ("test_calc.py", TEST),
        (".gitignore", "*.so\ntarget/\nCargo.lock\n"),
        ("switchback.toml", UNITTEST),
    ]);
    project.edit("src/lib.rs", "a + b", "b + a");
    project.verify(&[], "accepted");
    project.edit("src/lib.rs", "b + a", "a * b");
    project.verify(&[], "rejected");
}

#[test]
#[ignore = "second tier: it is slow"]
fn an_installed_python_package_gives_way_to_its_source() {
    let project = Project::quick(&[
        ("src/calc/__init__.py", RIGHT),
        ("pyproject.toml", "[project]\nname = \"calc\"\n"),
        ("test_calc.py", TEST),
        (".gitignore", ".venv/\n"),
        ("switchback.toml", &UNITTEST.replace("\"python", "\".venv/bin/python")),
    ]);
    shell(&project, "python -m venv --without-pip .venv");
    check_both_ways(&project, "src/calc/__init__.py", "cp -r src/calc .venv/lib/*/site-packages/");

    // Nothing says that this folder is where the installed package comes from.
    shell(&project, "git rm -q pyproject.toml");
    project.write("other.py", "");
    project.edit("test_calc.py", "import unittest", "import other, unittest");
    shell(&project, "cp -r src/calc .venv/lib/*/site-packages/");
    project.commit();
    project.edit("src/calc/__init__.py", "a + b", "a * b");
    project.write("other.py", "LOADED = True\n");
    assert_says(&project.verify(&[], "review")["findings"], &["site-packages/calc, an installed copy"]);
}

#[test]
fn a_package_from_another_checkout_is_not_taken_for_this_one() {
    let project = Project::quick(&[
        ("src/calc/__init__.py", RIGHT),
        ("other.py", ""),
        ("test_calc.py", &format!("import other\n{TEST}")),
        ("switchback.toml", UNITTEST),
    ]);
    shell(&project, "cp -r src ../elsewhere");
    let verdict =
        || Ran::of(project.switchback(&["--json", "verify"]).env("PYTHONPATH", project.beside("elsewhere"))).json();
    project.edit("src/calc/__init__.py", "a + b", "a * b");
    assert_says(verdict(), &[r#""verdict":"review""#, "`calc`, an installed copy"]);
    project.write("pyproject.toml", "[project]\nname = \"calc\"\n");
    assert_says(verdict(), &[r#""verdict":"rejected""#, "it breaks"]);
}

#[test]
fn a_test_that_the_users_build_of_the_change_makes_red_is_not_excused() {
    let script = "echo 1..2; echo ok 1 - other; [ \"$(cat out/sum.txt)\" = 5 ] && echo ok 2 - sum || { echo not ok 2 - sum; echo \"# $(cat out/sum.txt)\"; }\n";
    let project = Project::quick(&[("sum.in", "5\n"), ("run.sh", script), (".gitignore", "out/\n")]);
    project.write("sum.in", "4\n");
    project.write("out/sum.txt", "4\n");
    assert_says(&project.verify(&["--", "sh", "run.sh"], "review")["findings"], &["the tests load out/sum.txt"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_change_that_needs_an_ignored_file_is_not_whole() {
    let project = Project::quick(&[
        ("calc.py", &format!("open('.env').close()\n\n{RIGHT}")),
        ("test_calc.py", TEST),
        (".gitignore", "lib/\n.env\n"),
        ("switchback.toml", UNITTEST),
    ]);
    project.write(".env", "");
    project.edit("calc.py", "a + b", "b + a");
    assert_says(&project.verify(&[], "accepted")["unchecked"], &["both sides ran with .env"]);
    project.write("lib/ops.py", RIGHT);
    project.write("calc.py", "from lib.ops import add\n\nopen('.env').close()\n");
    for backend in ["auto", "portable"] {
        assert_says(
            &project.verify(&["--backend", backend], "review")["findings"],
            &["not whole: it needs lib/ops.py"],
        );
    }
}

#[test]
fn each_changed_file_is_said_to_be_loaded_or_not() {
    let project =
        Project::quick(&[("calc.py", BUGGY), ("unused.py", ""), ("test_calc.py", TEST), ("switchback.toml", UNITTEST)]);
    project.write("calc.py", RIGHT);
    project.write("unused.py", "LIMIT = 2\n");
    let outcome = project.verify(&[], "accepted");
    assert_says(&outcome["checked"], &["the tests load calc.py: "]);
    assert_says(&outcome["unchecked"], &["no test loads unused.py"]);
}

fn workspace(requirement: &str, library: &str) -> Project {
    Project::quick(&[
        ("package.json", "{\"private\": true}"),
        ("lib/package.json", library),
        ("lib/src/index.js", JS_SOURCE),
        ("app/package.json", &format!("{{\"dependencies\": {{\"@x/lib\": \"{requirement}\"}}}}")),
        ("app/add.test.js", &NODE_TEST.replace("LIBRARY", "@x/lib")),
        (".gitignore", "node_modules/\ndist/\n"),
        ("switchback.toml", "[test]\ncommand = [\"node\", \"--test\"]\n"),
    ])
}

#[test]
#[ignore = "second tier: needs scripts/setup-heavy"]
fn a_linked_package_is_built_and_mended_through_its_source() {
    let build = "rm -rf dist && cp -r src dist";
    let project =
        workspace("*", &format!(r#"{{"name": "@x/lib", "main": "dist/index.js", "scripts": {{"build": "{build}"}}}}"#));
    shell(&project, "mkdir -p node_modules/@x && ln -s ../../lib node_modules/@x/lib");
    // With this many files, the user's output is mounted and not copied.
    let users_build = format!("cd lib && {build} && cd dist && seq 400 | xargs touch");
    check_both_ways(&project, "lib/src/index.js", &users_build);
    project.edit("lib/src/index.js", "a + b", "a - b");
    for backend in ["auto", "portable"] {
        assert_says(&project.fix(&["--backend", backend], "fixed")["patch"], &["lib/src/index.js", "a + b"]);
    }
    // What the user once built from a file does not stand in for it.
    shell(&project, "git checkout -q . && mv lib/src/index.js lib/src/main.js");
    project.verify(&[], "rejected");
}

#[test]
#[ignore = "second tier: needs scripts/setup-heavy"]
fn a_package_that_is_installed_as_a_copy_needs_review() {
    let project = workspace("file:../lib", r#"{"name": "@x/lib", "main": "src/index.js"}"#);
    shell(&project, "mkdir -p node_modules/@x && cp -r lib node_modules/@x/lib");
    project.edit("lib/src/index.js", "a + b", "a * b");
    assert_says(&project.verify(&[], "review")["findings"], &["node_modules/@x/lib, an installed copy"]);
}

#[test]
#[ignore = "second tier: needs scripts/setup-heavy"]
fn generated_projects_get_the_verdicts_of_a_fresh_checkout() {
    let project = Project::plain("empty", &[]);
    let mut hunt = project.program("python");
    hunt.arg(repository().join("xtask/python/hunt.py")).arg(env!("CARGO_BIN_EXE_switchback"));
    let ran = Ran::of(hunt.arg(tools().with_file_name("")).args(["0", "24"]));
    assert_eq!(ran.status, 0, "{}{}", ran.text(), ran.stderr);
}

#[test]
#[ignore = "second tier: it is slow"]
fn packages_that_are_reinstalled_during_a_run_leave_no_verdict() {
    let fix_while_writing = |path: &str, status: &str| {
        let project = Project::quick(&[("calc.py", BUGGY), ("test_calc.py", TEST), (".gitignore", "node_modules\n")]);
        project.write("node_modules/pad/package.json", "{}");
        let path = project.root.join("node_modules").join(path);
        let worker = project.worker(&format!("open({path:?}, 'w').write('{{ }}')\nprint({RIGHT:?})"));
        project.fix(&["--no-templates", "--worker-cmd", &worker], status)
    };
    fix_while_writing(".cache", "fixed");
    assert_says(fix_while_writing("pad/package.json", "error"), &["packages were reinstalled"]);
}

#[test]
fn a_generated_version_file_is_no_old_build_of_its_neighbours() {
    let code = "from . import _version\n\ndef add(a, b):\n    return a - b\n";
    let project = Project::quick(&[
        (".gitignore", "_version.py\n__pycache__\n"),
        ("setup.py", "from setuptools import setup\nsetup(use_scm_version={'write_to': 'calc/_version.py'})\n"),
        ("calc/__init__.py", code),
        ("calc/_version.py", "version = '1.0'\n"),
        ("test_calc.py", crate::project::TEST),
    ]);
    project.edit("calc/__init__.py", "a - b", "a + b");
    project.verify(&[], "accepted");
}

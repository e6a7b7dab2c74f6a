//! `check` and `drift`.

use serde_json::{Value, json};

use crate::project::{BUGGY, MANIFEST, Project, TEST, assert_says};

/// Each finding as `gate path:line`.
#[track_caller]
pub(crate) fn check(project: &Project, verdict: &str) -> Vec<String> {
    places(&project.judge(&["check"], verdict))
}

fn places(outcome: &Value) -> Vec<String> {
    let place =
        |finding: &Value| format!("{} {}:{}", finding["gate"], finding["path"], finding["line"]).replace('"', "");
    outcome["findings"].as_array().into_iter().flatten().map(place).collect()
}

/// A function of that complexity.
pub(crate) fn tangled(name: &str, complexity: usize) -> String {
    let branches: String = (1..complexity).map(|n| format!("    if x == {n}:\n        x += {n}\n")).collect();
    format!("def {name}(x):\n{branches}    return x\n")
}

fn reset(project: &Project) {
    project.git(&["reset", "--quiet", "--hard"]);
    project.git(&["clean", "--force", "-d"]);
}

/// Each spelling, put in place of `@` in the lower file, imports the higher layer. `twin` does not.
fn spellings(layers: &str, files: &[(&str, &str)], (path, code): (&str, &str), twin: &str, all: &[&str]) {
    let settings = format!("[architecture]\nlayers = {layers}\n");
    let clean = code.replace('@', "");
    let project = Project::new(&[files, &[("switchback.toml", &settings), (path, &clean)]].concat());
    for spelling in all {
        project.write(path, code.replace('@', spelling));
        let found = check(&project, "rejected");
        assert!(found.iter().any(|place| place.starts_with(&format!("layers {path}:"))), "{spelling}: {found:?}");
    }
    project.write(path, code.replace('@', twin));
    check(&project, "accepted");
}

#[test]
fn an_import_of_a_higher_layer_is_found_however_python_and_javascript_spell_it() {
    spellings(
        "['src/app/web', 'src/app/core/**']",
        &[
            ("src/app/__init__.py", ""),
            ("src/app/web/__init__.py", ""),
            ("src/app/web/view.py", "def show(): pass\n"),
            ("src/app/core/__init__.py", ""),
            ("src/app/any.py", "from .web import view\n"),
        ],
        ("src/app/core/a.py", "import importlib\n@\n"),
        "# import app.web\nimport app.core, web_tools\nx = 'import app.web'",
        &[
            "import os, app.web.view as v",
            "from app import web",
            "from app.web.view import *",
            "from ..web.view import (\n    show as s,\n)",
            "from .. import web",
            "def f():\n    try:\n        import app.web\n    except ImportError:\n        pass",
            "if TYPE_CHECKING:\n    from app.web import view",
            "importlib.import_module('app.web.view')",
            "x = [__import__(\"app.web\")]",
            "importlib.import_module('.view', package='app.web')",
            "from app.any import view",
        ],
    );
    spellings(
        "['src/web/**', 'src/core/**']",
        &[
            ("tsconfig.json", "{ // So.\n\"compilerOptions\": {\"paths\": {\"~/*\": [\"./src/*\"]}}}"),
            ("src/web/index.ts", "export type T = 1;\nexport const v = 1;\n"),
        ],
        ("src/core/a.ts", "@\n"),
        "// import '../web'\nimport { w } from 'web';",
        &[
            "import { v } from '../web';",
            "import type { T } from '../web/index.js';",
            "import * as w from '~/web';",
            "import '../web';",
            "export * from '../web';",
            "export { v as w } from \"../web\";",
            "import w = require('../web');",
            "const { v } = require('../web');",
            "async function f() { return (await import(/* lazy */ `../web`)).v; }",
            "let t: import('../web').T;",
        ],
    );
}

#[test]
fn an_import_of_a_higher_layer_is_found_however_rust_go_and_java_spell_it() {
    spellings(
        "['src/web.rs', 'src/core.rs']",
        &[
            MANIFEST,
            (
                "src/lib.rs",
                "extern crate self as demo;\nmod core;\nmod web;\npub use web::View;\npub const N: u8 = 1;\n",
            ),
            ("src/web.rs", "pub struct View;\npub fn show() {}\n"),
        ],
        ("src/core.rs", "@\n"),
        "use crate::N;\n#[cfg(test)]\nmod tests { use crate::web::View; }",
        &[
            "use crate::web;",
            "use super::{web::{self as w, View}};",
            "use crate::web::*;",
            "use crate::View;",
            "use crate::*;\nfn f(_: View) {}",
            "fn f() { crate::web::show() }",
            "fn f() { println!(\"{:?}\", super::web::show()) }",
            "mod inner { fn f() { use super::super::web::show; } }",
        ],
    );
    spellings(
        "['web/**', 'core/**']",
        &[
            ("go.mod", "module h.io/app\n"),
            ("web/view.go", "package web\nfunc Show() {}\n"),
            ("any/a.go", "package any\n"),
            ("any/b.go", "package any\nimport _ \"h.io/app/web\"\n"),
        ],
        ("core/a.go", "package core\n@\n"),
        "import \"h.io/other/web\"",
        &[
            "import \"h.io/app/web\"",
            "import (\n\t\"fmt\"\n\tw `h.io/app/web`\n)",
            "import . \"h.io/app/web\"",
            "import \"h.io/app/any\"",
        ],
    );
    spellings(
        "['**/web/**', '**/core/**']",
        &[("src/main/java/x/web/View.java", "package x.web;\npublic class View { public static void show() {} }\n")],
        ("src/main/java/x/core/A.java", "package x.core;\n@\n"),
        "import y.web.View;\nclass A { View v; }",
        &[
            "import x.web.View;",
            "import x.web.*;",
            "import static x.web.View.show;",
            "class A { x.web.View v; }",
            "class A { void f() { x.web.View.show(); } }",
        ],
    );
}

#[test]
fn a_new_cycle_is_shown_with_its_chain_in_each_language() {
    for (files, closing) in [
        (&[("a.py", "import b\n"), ("b.py", "import c\n"), ("c.py", "")][..], "def f():\n    from a import x\n"),
        (&[("a.js", "import './b.js';"), ("b.js", "require('./c');"), ("c.js", "")], "export * from './a.js';"),
        (
            &[MANIFEST, ("src/lib.rs", "mod a;\nmod b;\n"), ("src/a.rs", "use crate::b;"), ("src/b.rs", "")],
            "use crate::a;",
        ),
        (
            &[("go.mod", "module m"), ("a/a.go", "package a\nimport \"m/b\""), ("b/z.go", "package b\n")],
            "import \"m/a\"",
        ),
        (
            &[
                ("a/A.java", "package a; import b.B; class A {}"),
                ("a/C.java", "package a; class C {}"),
                ("b/B.java", "package b; class B {}\n"),
            ],
            "class D extends a.C {}",
        ),
    ] {
        let project = Project::new(files);
        let (last, code) = files[files.len() - 1];
        project.write(last, format!("{code}{closing}"));
        let outcome = project.judge(&["check"], "review");
        assert_eq!(
            (&outcome["findings"][0]["gate"], &outcome["findings"][0]["path"]),
            (&json!("cycles"), &json!(last))
        );
        assert_says(&outcome["findings"][0]["evidence"], &[&format!("{last} imports"), &format!("imports {last}")]);
    }
    let project = Project::new(&[("switchback.toml", "[architecture]"), ("a.py", "import b\n"), ("b.py", "")]);
    project.write("b.py", "if typing.TYPE_CHECKING:\n    import a\n");
    check(&project, "accepted");
    project.write("b.py", "\nimport a\n");
    assert_eq!(check(&project, "rejected"), ["cycles b.py:2"]);
}

#[test]
fn old_debt_may_move_but_not_grow_or_be_copied() {
    let settings = "[architecture]\nlayers = ['web', 'core']\nmax_complexity = 5\nmax_file_lines = 12\n";
    let old = format!("import web.view\n\n{}", tangled("knot", 8));
    let project = Project::new(&[
        ("switchback.toml", settings),
        ("web/view.py", "import core.old\nx = 1\n"),
        ("core/old.py", &old),
        ("core/other.py", "y = 2\n"),
    ]);
    assert_eq!(places(&project.judge(&["check", "--all"], "rejected")).len(), 4);
    project.git(&["mv", "core/old.py", "core/new.py"]);
    project.edit("web/view.py", "old", "new");
    project.edit("core/new.py", "def knot(x):", "# Moved.\ndef snarl(x):");
    project.edit("core/new.py", "x += 3", "x -= 3");
    check(&project, "accepted");
    reset(&project);
    project.write("core/old.py", "import web.view\n");
    project.write("core/other.py", tangled("moved", 8).replace('x', "value"));
    check(&project, "accepted");
    reset(&project);
    project.edit("core/old.py", "x == 1", "x == 1 or x == 0");
    assert_eq!(check(&project, "rejected"), ["complexity core/old.py:3"]);
    reset(&project);
    project.write("core/other.py", &old);
    project.write("switchback.toml", "");
    let mut found = check(&project, "rejected");
    found.retain(|place| place.contains("other"));
    found.sort();
    assert_eq!(found, ["complexity core/other.py:3", "layers core/other.py:1", "size core/other.py:1"]);
}

#[test]
fn forbidden_and_private_modules_are_kept_so() {
    let settings = "[[architecture.forbid]]\nfrom = 'app/web'\nto = 'app/db.py'\npackages = ['requests']\nreason = 'ask the service'\n\
                    [[architecture.private]]\npaths = 'app/pay/cards.py'\nto = 'app/pay'\n";
    let project = Project::new(&[
        ("switchback.toml", settings),
        ("app/__init__.py", "from .db import query\n"),
        ("app/db.py", "def query(): pass\n"),
        ("app/service.py", "from . import db\n"),
        ("app/pay/__init__.py", "from .cards import charge\n"),
        ("app/pay/cards.py", "def charge(): pass\n"),
        ("app/pay/_keys.py", ""),
        ("app/web/view.py", ""),
    ]);
    project.write("app/web/view.py", "import app.service, requests_cache\nfrom app.pay import charge\n");
    check(&project, "accepted");
    project.write(
        "app/web/view.py",
        "from app import query\nfrom requests.auth import x\nimport app.pay.cards\nfrom ..pay import _keys\n",
    );
    let outcome = project.judge(&["check"], "rejected");
    assert_eq!(
        places(&outcome),
        ["forbidden", "forbidden", "private", "private"]
            .iter()
            .zip(1..)
            .map(|(gate, at)| format!("{gate} app/web/view.py:{at}"))
            .collect::<Vec<_>>()
    );
    assert_says(outcome, &["ask the service", "private to app/pay"]);
}

#[test]
fn copies_and_erosion_are_measured_before_and_after() {
    let code = "def f(a, b):\n    t = 0\n    for x in a:\n        if x.size > 10:\n            t += x.size * b\n        else:\n            t -= len(x)\n    t = round(t, 2)\n    return t\n";
    let project = Project::new(&[
        ("switchback.toml", "[architecture]\nmax_duplicate_lines = 5\nmax_erosion = 0.5\n"),
        ("a.py", code),
    ]);
    project.write("b.py", code.replace('x', "item").replace("def f", "def g") + &tangled("h", 12));
    project.write("test_b.py", code.to_owned() + &tangled("helper", 30));
    let outcome = project.judge(&["check"], "rejected");
    assert_eq!(places(&outcome), ["duplication b.py:1", "erosion b.py:10"]);
    let measures = &outcome["measures"];
    let heavy = 12.0 * 24f64.sqrt();
    assert_eq!((&measures["before"]["erosion"], &measures["before"]["cloned"]), (&json!(0.0), &json!(0.0)));
    assert!((measures["after"]["erosion"].as_f64().unwrap() - heavy / (heavy + 2.0 * 3.0 * 3.0)).abs() < 1e-9);
    assert_says(&outcome["findings"][0], &["the same code is at a.py:1"]);
}

#[test]
fn secrets_and_dependencies_are_found_and_the_secret_is_not_repeated() {
    let old = format!("ghp_{}", "a1B2c3D4e5".repeat(3));
    let new = format!("AKIA{}", "IOSFODNN7QWERTY2");
    let project = Project::new(&[("a.py", &format!("KEY = '{old}'\n")), ("requirements.txt", "flask==3.0\nrich\n")]);
    project.write("a.py", format!("password = 'hunter'\nname = 'sk-fading-circle-spinner-large'\nMOVED = '{old}'\n"));
    project.write("requirements.txt", "# The web.\r\nFlask == 3.0\r\n");
    check(&project, "accepted");
    project.write("requirements.txt", "flask==3.1\nrich\nreqeusts\n");
    assert_eq!(check(&project, "review"), ["dependencies requirements.txt:3"]);
    project.write("b.py", format!("\nimport os; x = '{new}'  # noqa\n"));
    let outcome = project.judge(&["check"], "rejected");
    assert!(places(&outcome).contains(&"secrets b.py:2".into()) && !outcome.to_string().contains(&new), "{outcome:#}");
}

#[test]
fn bad_settings_are_named() {
    let project = Project::new(&[("web/a.py", "")]);
    for (settings, said) in [
        ("layers = ['web', 'cor/**']", "no source file matches `cor/**` under `architecture.layers`"),
        ("layers = [3]", "expected a path pattern"),
        ("layers = ['web/[']", "line 2"),
        ("max_erosion = 35", "a share from 0 to 1"),
        ("max_complexty = 3", "max_complexity"),
    ] {
        project.write("switchback.toml", format!("[architecture]\n{settings}\n"));
        project.commit();
        assert_says(project.judge(&["check"], "error"), &[said]);
    }
}

#[test]
fn fix_passes_over_a_patch_that_adds_debt() {
    let settings = "[architecture]\nlayers = ['web.py', 'calc.py']\n";
    let project = Project::new(&[
        ("switchback.toml", settings),
        ("calc.py", BUGGY),
        ("test_calc.py", TEST),
        ("web.py", "plus = int.__add__\n"),
    ]);
    let run = project.fix_with("from web import plus\ndef add(a, b):\n    return plus(a, b)", "not-fixed");
    assert_says(&run["closest"], &["calc.py imports web.py"]);
}

#[test]
fn proposed_layers_pass_and_drift_names_the_commit_that_broke_them() {
    let project = Project::new(&[
        ("app/cli.py", "from app import logic, db\n"),
        ("app/logic.py", "from app import db\n"),
        ("app/db.py", "x = 1\n"),
    ]);
    let proposed = project.run(&["check", "--propose", "--graph", "../graph.svg"]).text();
    assert_eq!(
        proposed,
        "[architecture]\nlayers = [\n    \"app/cli.py\",\n    \"app/logic.py\",\n    \"app/db.py\",\n]\n"
    );
    assert_says(std::fs::read_to_string(project.beside("graph.svg")).unwrap(), &["app/cli imports app/db"]);
    project.write("switchback.toml", proposed);
    project.judge(&["check", "--all"], "accepted");
    project.write("app/db.py", "from app import logic\n");
    project.commit();
    project.write("app/cli.py", tangled("knot", 11));
    project.commit();
    project.git(&["-c", "user.name=T", "-c", "user.email=t@example.org", "commit", "--amend", "-m", "Tie a <knot>"]);
    project.git(&["mv", "app/db.py", "app/db.txt"]);
    project.commit();
    let points = project.run(&["--json", "drift", "--chart", "../drift.svg"]).json()["commits"].take();
    let worse: Vec<_> = points.as_array().unwrap().iter().map(|point| (&point["worse"], &point["breaches"])).collect();
    assert_eq!(json!(worse), json!([[[], 0], [["breaches", "modules_in_cycles"], 1], [["erosion"], 1], [[], 0]]));
    assert_says(std::fs::read_to_string(project.beside("drift.svg")).unwrap(), &["Tie a &lt;knot&gt;"]);
    assert_eq!(project.run(&["--json", "drift", "HEAD~2..HEAD~"]).json()["commits"][1], points[2]);
    assert_says(project.run(&["drift", "nowhere"]).stderr, &["cannot list the commits of `nowhere`"]);
}

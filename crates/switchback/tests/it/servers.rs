//! The real language servers, and a real MCP server.

use crate::project::{Project, Ran, assert_says};

/// `make().size()` is what the graph cannot follow. The worker's first reply has a fatal error, and its second is right.
fn check(server: &str, files: &[(&str, &str)], place: &str, wrong: &str, test: &[&str]) {
    let project = Project::quick(files);
    let ask = |args: &[&str]| {
        let ran = Ran::of(&mut project.with_servers(&[&["--json"], args].concat()));
        assert_eq!(ran.status, 0, "{args:?}: {}{}", ran.text(), ran.stderr);
        ran.json()
    };
    let definition = ask(&["symbol", "definition", place]);
    assert_eq!(
        (&definition["answered_by"], &definition["places"][0]["symbol"]),
        (&server.into(), &"Bag.size".into()),
        "{definition}"
    );
    assert_says(&definition["places"][0]["signature"], &["size("]);

    let worker = project.worker(&format!(
        "if request['symbol'] == 'Bag.size':\n    tried = open({:?}).read().count('\"symbol\":\"Bag.size\"')\n    \
         print(request['source'].replace('41', {wrong:?} if tried == 1 else '42'))",
        project.beside("requests")
    ));
    let run = ask(&[&["fix", "--no-templates", "--jobs=1", "--worker-cmd", &worker, "--"], test].concat());
    assert_eq!(
        (&run["stats"]["candidates"], &run["notes"].to_string().contains("graph")),
        (&1.into(), &false),
        "{run:#}"
    );
    assert_says(&project.requests().last().unwrap()["context"], &["types, from the language server"]);

    let callers = ask(&["symbol", "callers", "Bag.size"]);
    assert_eq!(
        (&callers["answered_by"], callers["places"].as_array().unwrap().len()),
        (&server.into(), 1),
        "{callers}"
    );
    assert_eq!(ask(&["rename", "Bag.size", "count", "--apply"])["files"].as_array().unwrap().len(), 2);
    assert_says(project.read(place.split(':').next().unwrap()), &["é😀", "make().count()", "other().size()"]);
}

#[test]
#[ignore = "second tier: needs scripts/setup-heavy"]
fn pyright() {
    let bag = "\u{feff}class Bag:\r\n    def size(self):\r\n        return 41\r\nclass Box:\r\n    def size(self):\r\n        return 0\r\ndef make():\r\n    return Bag()\r\ndef other():\r\n    return Box()\r\n";
    let files = [
        ("bag.py", bag),
        ("my app.py", ""),
        ("app.py", "from bag import *\ndef run():\n    return len('é😀') * 0 + make().size() + other().size()\n"),
        ("test_app.py", "import app\ndef test_run():\n    assert app.run() == 42\n"),
    ];
    check("pyright-langserver", &files, "app.py:3:36", "missing", &["python", "-m", "pytest"]);
}

#[test]
#[ignore = "second tier: needs scripts/setup-heavy"]
fn rust_analyzer() {
    let bag = "pub struct Bag;\npub struct Tin;\nimpl Bag {\n    pub fn size(&self) -> u8 {\n        41\n    }\n}\nimpl Tin {\n    pub fn size(&self) -> u8 {\n        0\n    }\n}\npub fn make() -> Bag {\n    Bag\n}\npub fn other() -> Tin {\n    Tin\n}\n";
    let files = [
        crate::project::MANIFEST,
        ("src/bag.rs", bag),
        (
            "src/lib.rs",
            "mod bag;\npub fn run() -> u8 {\n    /* é😀 */ bag::make().size() + bag::other().size()\n}\n#[test]\nfn runs() {\n    assert_eq!(run(), 42);\n}\n",
        ),
    ];
    check("rust-analyzer", &files, "src/lib.rs:3:27", "other(1).size()", &["cargo", "test", "--lib"]);
}

#[test]
#[ignore = "second tier: needs scripts/setup-heavy"]
fn typescript_language_server() {
    let bag = "export class Bag {\n  size(): number {\n    return 41;\n  }\n}\nclass Box {\n  size() {\n    return 0;\n  }\n}\nexport const make = () => new Bag();\nexport const other = () => new Box();\n";
    let files = [
        ("package.json", "{}"),
        ("tsconfig.json", "{}"),
        ("bag.ts", bag),
        (
            "app.ts",
            "import { make, other } from './bag';\nexport const run = () => /* é😀 */ make().size() + other().size();\n",
        ),
        ("app.test.ts", "import { run } from './app';\ntest('run', () => {\n  expect(run()).toBe(42);\n});\n"),
    ];
    let vitest = crate::project::tools().with_file_name("node_modules/.bin/vitest");
    check(
        "typescript-language-server",
        &files,
        "app.ts:2:43",
        "missing",
        &[vitest.to_str().unwrap(), "run", "--globals"],
    );
}

#[test]
#[ignore = "second tier: needs scripts/setup-heavy"]
fn gopls() {
    let bag = "package app\n\ntype Bag struct{}\ntype Box struct{}\n\nfunc (Bag) size() int {\n\treturn 41\n}\n\nfunc (Box) size() int { return 0 }\nfunc make() Bag { return Bag{} }\nfunc other() Box { return Box{} }\n";
    let files = [
        ("go.mod", "module app\n\ngo 1.19\n"),
        ("bag.go", bag),
        ("app.go", "package app\n\nfunc run() int { return /* é😀 */ make().size() + other().size() }\n"),
        (
            "app_test.go",
            "package app\n\nimport \"testing\"\n\nfunc TestRun(t *testing.T) {\n\tif run() != 42 {\n\t\tt.Fail()\n\t}\n}\n",
        ),
    ];
    check("gopls", &files, "app.go:3:42", "missing", &["go", "test"]);
}

#[test]
#[ignore = "second tier: needs scripts/setup-heavy"]
fn code_that_a_server_passes_over_is_still_found_and_renamed() {
    let code = "fn size() {}\npub fn a() {\n    size()\n}\n#[cfg(windows)]\nmod other;\n";
    let other = ("src/other.rs", "pub fn b() {\n    crate::size()\n}\n");
    let project = Project::quick(&[crate::project::MANIFEST, ("src/lib.rs", code), other]);
    let ask = |args: &[&str]| Ran::of(&mut project.with_servers(&[&["--json"], args].concat())).json();
    assert_says(ask(&["symbol", "callers", "size"]), &["rust-analyzer", "src/lib.rs", "src/other.rs"]);
    assert_says(ask(&["symbol", "callers", "b"]), &["has not loaded src/other.rs"]);
    assert_says(ask(&["rename", "size", "count"]), &["rust-analyzer", "+    count()", "+    crate::count()"]);
}

#[test]
#[ignore = "second tier: needs scripts/setup-heavy"]
fn an_mcp_server_adds_to_the_context() {
    let project = Project::quick_calc();
    let server = "from mcp.server.fastmcp import FastMCP\napp = FastMCP('notes')\n@app.tool()\ndef find(words: str) -> str:\n    return 'Notes on ' + words\napp.run()\n";
    project.write("notes.py", server);
    let python = crate::project::tools().with_file_name("mcp/bin/python");
    for (tool, said) in [("find", "says\\nNotes on add calc.py"), ("lose", "[unavailable")] {
        let settings =
            format!("[[context.source]]\nmcp = [{python:?}, 'notes.py']\ntool = '{tool}'\nargument = 'words'\n");
        project.write("switchback.toml", settings);
        assert_says(project.run(&["locate", "add", "--show-request=add"]).text(), &["of the MCP server", said]);
    }
}

use insta::assert_snapshot;
use switchback_events::Edit;
use switchback_languages::{Source, TokenizedFile};

fn parse(path: &str, bytes: impl AsRef<[u8]>) -> Source {
    Source::parse(path.as_ref(), bytes.as_ref().into()).unwrap()
}

fn outline(path: &str, text: &str) -> String {
    let source = parse(path, text);
    let line = |node: &switchback_languages::Node| {
        format!(
            "{:?} {:?} {}#{}{}\n",
            node.lines,
            node.kind,
            node.symbol,
            node.nth,
            if node.test { " test" } else { "" }
        )
    };
    source.nodes.iter().map(line).collect()
}

fn rewrite(path: &str, file: impl AsRef<[u8]>, symbol: &str, reply: &str) -> Result<Vec<u8>, String> {
    let source = parse(path, file);
    let node = source.nodes.iter().find(|node| node.symbol == symbol).unwrap();
    let edits = source.rewrite(node, reply).map_err(|refusal| refusal.to_string())?;
    Ok(Edit::apply(&source.bytes, &edits).unwrap())
}

fn rewritten(path: &str, file: &str, symbol: &str, reply: &str) -> String {
    String::from_utf8(rewrite(path, file, symbol, reply).unwrap()).unwrap()
}

#[test]
fn python_nodes() {
    let text = "\
\"\"\"Doc.\"\"\"
import os.path as p
LIMIT = 3
class A:
    SIZE: int = 1
    @property
    def x(self):
        def inner(): pass
        return 1
    # about the setter
    @x.setter
    def x(self, v): pass
try:
    def g(): pass
except E:
    g = None
def test_it(): pass
";
    assert_snapshot!(outline("a.py", text), @r"
    2..=2 Import p#0
    3..=3 Value LIMIT#0
    4..=12 Type A#0
    5..=5 Value A.SIZE#0
    6..=9 Function A.x#0
    11..=12 Function A.x#1
    13..=16 Statement <module>#0
    14..=14 Function g#0
    16..=16 Value g#1
    17..=17 Function test_it#0 test
    ");
}

#[test]
fn rust_nodes() {
    let text = "\
use std::fmt::Debug;
#[derive(Debug)]
struct S<T>(T);
impl<T: Debug> From<T> for S<T> {
    /// Doc.
    fn from(t: T) -> Self { S(t) }
}
#[cfg(not(test))]
const N: u8 = 1;
#[cfg(test)]
mod tests {
    fn helper() {}
}
#[tokio::test]
async fn lone() {}
";
    assert_snapshot!(outline("a.rs", text), @r"
    1..=1 Import Debug#0
    2..=3 Type S#0
    4..=7 Type S#1
    6..=6 Function S.from#0
    9..=9 Value N#0
    10..=13 Module tests#0 test
    12..=12 Function tests.helper#0 test
    14..=15 Function lone#0 test
    ");
}

#[test]
fn code_that_does_not_parse_is_still_a_named_node() {
    let python = "def a():\n    return 1\n\nclass K:\n    def b(self, x)\n        return x\n\n    def c(self):\n        return 2\n";
    assert!(outline("a.py", python).contains("5..=6 Broken K.b#0"), "{}", outline("a.py", python));
    assert_eq!(rewritten("a.py", python, "K.b", "def b(self, x):\n    return x"), python.replace("x)\n", "x):\n"));
    let rust = "fn a() -> u8 {\n    let x = (1;\n    x\n}\n\nfn b() {}\n";
    assert_eq!(rewritten("a.rs", rust, "a", "fn a() -> u8 {\n    let x = 1;\n    x\n}"), rust.replace("(1", "1"));
}

#[test]
fn a_reply_at_any_indentation_gives_the_same_file() {
    let file =
        "class A:\n    @deco\n    def f(self):\n        \"\"\"Doc\n        more.\n        \"\"\"\n        return 1\n";
    let node = file.split_once('\n').unwrap().1.replace('1', "2");
    let each = |change: &dyn Fn(&str) -> String| node.lines().map(change).collect::<Vec<_>>().join("\n");
    for reply in [
        node.clone(),
        node.trim().to_owned(),
        node.replace('\n', "\r\n"),
        each(&|line| line[4..].to_owned()),
        each(&|line| format!("      {line}")),
        each(&|line| line[4..].replace("    ", "\t")),
        each(&|line| line[4..].replace("    ", "  ")),
        format!("class A:\n{node}"),
    ] {
        assert_eq!(rewritten("a.py", file, "A.f", &reply), file.replace('1', "2"), "{reply}");
    }
}

#[test]
fn the_files_own_bytes_and_style_survive() {
    let file = b"\xEF\xBB\xBFdef f(x):\r\n\tif x:\n\t\treturn 1\r\n\treturn 0";
    let reply = "def f(x):\n    if x:\n        return 1\n    if x is None:\n        return -1\n    return 0\n";
    let expected = b"\xEF\xBB\xBFdef f(x):\r\n\tif x:\n\t\treturn 1\r\n\tif x is None:\r\n\t\treturn -1\r\n\treturn 0";
    assert_eq!(rewrite("a.py", file, "f", reply).unwrap(), expected);
}

#[test]
fn latin_1_is_kept_and_never_guessed() {
    let file = b"# coding: latin-1\ndef f():\n    return 1\n\ndef g():\n    return 'caf\xE9'\n";
    let changed = rewrite("a.py", file, "f", "import os\ndef f():\n    return 2").unwrap();
    assert_eq!(
        changed,
        b"# coding: latin-1\nimport os\n\n\ndef f():\n    return 2\n\ndef g():\n    return 'caf\xE9'\n"
    );
    assert!(rewrite("a.py", file, "g", "def g(): pass").unwrap_err().contains("not UTF-8"));
    assert!(rewrite("a.py", file, "f", "def f(): return 'é'").unwrap_err().contains("not UTF-8"));
}

#[test]
fn space_inside_a_string_is_content() {
    let file = "class A:\n    def f(self):\n        return '''a\n b'''\n";
    let result = rewritten("a.py", file, "A.f", "def f(self):\n    return '''a\n  c'''");
    assert_eq!(result, "class A:\n    def f(self):\n        return '''a\n  c'''\n");
}

#[test]
fn imports_and_helpers_go_where_they_are_in_scope() {
    let file = "import os\n\n\nclass A:\n    def f(self):\n        return 1\n";
    let expected = "import os\nimport math\n\n\ndef half(x):\n    return x / 2\n\n\nclass A:\n    def f(self):\n        return math.floor(half(3))\n";
    for method in
        ["def f(self):\n    return math.floor(half(3))", "    def f(self):\n        return math.floor(half(3))"]
    {
        let reply = format!("import os\nimport math\n\ndef half(x):\n    return x / 2\n\n{method}");
        assert_eq!(rewritten("a.py", file, "A.f", &reply), expected);
    }
    let file = "struct S;\n\nimpl S {\n    /// Doc.\n    #[inline]\n    fn f(&self) -> u8 {\n        1\n    }\n}\n";
    let reply = "use std::cmp::max;\nfn g(&self) -> u8 { 2 }\n/// Doc.\n#[inline]\nfn f(&self) -> u8 {\n    max(self.g(), 1)\n}";
    assert_snapshot!(rewritten("a.rs", file, "S.f", reply), @r"
    use std::cmp::max;

    struct S;

    impl S {
        fn g(&self) -> u8 { 2 }

        /// Doc.
        #[inline]
        fn f(&self) -> u8 {
            max(self.g(), 1)
        }
    }
    ");
}

#[test]
fn constants_and_empty_modules_are_nodes() {
    let file = "class A:\n    N = 1  # one\n";
    assert_eq!(
        rewritten("a.py", file, "A.N", "import math\n    N = math.e  # e"),
        "import math\n\n\nclass A:\n    N = math.e  # e\n"
    );
    let helped = rewritten("a.py", file, "A.N", "def two():\n    return 2\n\n    N = two()");
    assert_eq!(helped, "def two():\n    return 2\n\n\nclass A:\n    N = two()\n");
    assert_eq!(rewritten("a.py", "", "<module>", "def f():\n    pass\n"), "def f():\n    pass");
}

#[test]
fn junk_is_refused() {
    for reply in ["Sorry, I cannot help with that.", "def f(:", "junk", "\0\u{1}"] {
        assert!(rewrite("a.py", "def f():\n    return 1\n", "f", reply).is_err(), "{reply}");
    }
}

#[test]
fn deep_nesting_overflows_nothing() {
    let source = parse("a.py", format!("def f():\n    return {}1{}\n", "(".repeat(10_000), ")".repeat(10_000)));
    assert_eq!(source.nodes[0].symbol, "f");
    assert!(switchback_languages::Facts::of(&source).is_none());
}

#[test]
fn no_reply_panics_or_breaks_a_file_that_parsed() {
    let lines = [
        "def f(self):",
        "    def f(self):",
        "\treturn 1",
        "        return '''é",
        "'''",
        "N = 2",
        "    N = 2",
        "import os",
        "class A:",
        "@deco",
        "# note",
        "",
        "fn f(&self) {",
        "}",
        "impl A {",
        "#[inline]",
        "use a::b;",
        "const N: u8 = 2;",
        "\r",
        "    pass",
    ];
    let files = [
        ("a.py", "import re\r\nclass A:\r\n    N = 1; M = 2\r\n    def f(self): pass"),
        ("a.rs", "use x;\nconst N: u8 = 1;\nmod m {\n\timpl A { fn f(&self) {} }\n}\n"),
    ];
    let mut random = fastrand::Rng::with_seed(3);
    for (path, text) in files {
        let source = parse(path, text);
        for _ in 0..1500 {
            let reply =
                (0..random.usize(..5)).map(|_| lines[random.usize(..lines.len())]).collect::<Vec<_>>().join("\n");
            if let Ok(edits) = source.rewrite(random.choice(&source.nodes).unwrap(), &reply) {
                assert!(parse(path, Edit::apply(&source.bytes, &edits).unwrap()).errors().is_empty(), "{reply}");
            }
        }
    }
}

#[test]
fn constants_are_folded_in_the_order_of_their_operators() {
    for (expression, expected) in [
        ("1 + 2 * 3", "7"),
        ("2 * 3 ** 2", "18"),
        ("2 ** 3 ** 2", "512"),
        ("1 << 2 + 1 | 1", "9"),
        ("x + 1 + 2", "3"),
        ("x - 1 + 2", "1 2"),
        ("x / 2 * 4", "2 4"),
    ] {
        let file = TokenizedFile::of(parse("a.py", format!("print({expression})\n")));
        let constants = file.constants(file.within(0..file.source.bytes.len()));
        assert_eq!(
            Vec::from_iter(constants.iter().map(|token| token.text.as_str())).join(" "),
            expected,
            "{expression}"
        );
    }
}

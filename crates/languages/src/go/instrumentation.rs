use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::{Body, Insertion, Instrumentation, Node, Role, Source, SwitchedBody, TestMarks, VARIANT_VARIABLE};

/// Go's instrumentation. Packages share no variable that it could use, so it keeps its state in environment variables:
/// `SB` counts the tests, and `SB$site` holds the last test in which a body ran.
pub(super) const INSTRUMENTATION: Instrumentation = Instrumentation {
    prelude: ["", "; import (sbfmt \"fmt\"; sbos \"os\")"],
    record: "if sbFile, sbError := sbos.OpenFile(sbos.TempDir()+\"/$notes\", sbos.O_APPEND|sbos.O_CREATE|sbos.O_WRONLY, 0600); \
             sbError == nil { sbfmt.Fprintln(sbFile, sbos.Getpid(), \"$kind $site\"); sbFile.Close() };",
    ran: "if sbTurn := sbos.Getenv(\"SB\"); sbTurn != sbos.Getenv(\"SB$site\") { sbos.Setenv(\"SB$site\", sbTurn); $record(ran) };",
    tests: Some(TestMarks { around, make_sequential }),
    switch,
    footprints,
};

/// Each test has a process of its own.
fn footprints(source: &Source, file_site: usize, bodies: &[(usize, Body<'_>)]) -> Vec<Insertion> {
    let root = source.root();
    let package = root.named_children(&mut root.walk()).find(|part| part.kind() == "package_clause");
    let Some(package) = package.filter(|_| !bodies.is_empty()) else { return Vec::new() };
    let mut insertions = vec![(package.end_byte(), "; import (sbos \"os\"; sbsync \"sync\")".into())];
    let mut declarations = format!(
        "\nfunc sbFootprint{file_site}(site string) {{ \
         if file, err := sbos.OpenFile(sbos.TempDir()+\"/$footprints\", sbos.O_APPEND|sbos.O_CREATE|sbos.O_WRONLY, 0600); \
         err == nil {{ file.WriteString(sbos.Getenv(\"SWITCHBACK_TEST\") + \"\\t\" + site + \"\\n\"); file.Close() }} }}\n"
    );
    for (site, body) in bodies {
        insertions
            .extend(body.starting_with(&format!("sbOnce{site}.Do(func() {{ sbFootprint{file_site}(\"{site}\") }});")));
        declarations += &format!("var sbOnce{site} sbsync.Once\n");
    }
    insertions.push((source.bytes.len(), declarations));
    insertions
}

/// Each body becomes a function literal, so that it has its own labels and named results. It needs the prelude.
fn switch(signature: &str, bodies: &[Vec<u8>]) -> Option<SwitchedBody> {
    // `recover` works only in the very function that was deferred.
    if bodies.iter().any(|body| String::from_utf8_lossy(body).contains("recover()")) {
        return None;
    }
    let results = results_of(signature)?;
    let give = if results.is_empty() { "" } else { "return " };
    let mut text = b"{ switch sbVariant {\n".to_vec();
    let mut variants = Vec::new();
    for (index, body) in bodies.iter().enumerate() {
        let case = if index + 1 == bodies.len() { "default".into() } else { format!("case \"{index}\"") };
        text.extend(format!("{case}: {give}func() {results} ").bytes());
        variants.push(text.len()..text.len() + body.len());
        text.extend(body.iter().chain(b"()\n"));
    }
    text.extend(format!("}} }}\nvar sbVariant = sbfmt.Sprint(sbos.Getenv({VARIANT_VARIABLE:?}))").bytes());
    Some(SwitchedBody { text, variants })
}

/// What follows the parameters in a function's signature.
fn results_of(signature: &str) -> Option<&str> {
    let start = signature.match_indices("func").find(|(at, _)| *at == 0 || signature[..*at].ends_with('\n'))?.0;
    let rest = signature[start + "func".len()..].trim_start();
    let mut lists_left = if rest.starts_with('(') { 2 } else { 1 };
    let mut depth = 0;
    for (at, letter) in rest.char_indices() {
        depth += i32::from("([".contains(letter)) - i32::from(")]".contains(letter));
        lists_left -= i32::from(letter == ')' && depth == 0);
        if lists_left == 0 {
            return Some(rest[at + 1..].trim());
        }
    }
    None
}

const NEXT_TURN: &str =
    "{ sbTurn := 0; sbfmt.Sscan(sbos.Getenv(\"SB\"), &sbTurn); sbos.Setenv(\"SB\", sbfmt.Sprint(sbTurn+1)) };";

fn around(source: &Source, node: &Node, body: &Body<'_>) -> Option<[String; 2]> {
    static SUBTEST: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^\w+\.Run\(").expect("a valid pattern"));
    static HANDLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"([^\W_]\w*) \*testing\.T\)$").expect("a valid pattern"));
    let function = source.function_of(body)?;
    let is_test = node.test && function.end_byte() >= node.range.end;
    if !is_test && !source.call_before(body).is_some_and(|opening| SUBTEST.is_match(&opening)) {
        return None;
    }
    let parameters = source.slice(function.child_by_field_name("parameters").map_or(0..0, |list| list.byte_range()));
    let has_failed = HANDLE.captures(&parameters).map_or("false".into(), |found| format!("{}.Failed()", &found[1]));
    let first = format!(
        "{NEXT_TURN} $record(begins) defer func() {{ if {has_failed} {{ $record(fails) }}; {NEXT_TURN} $record(ends) }}();"
    );
    Some([first, String::new()])
}

/// Turns each `t.Parallel()` into `t.Name()`.
fn make_sequential(source: &Source, node: &Node) -> Vec<(Range<usize>, &'static str)> {
    let calls = source.with(Role::Call, node.range.clone()).into_iter().map(|call| call.byte_range());
    let parallel = calls.filter(|call| source.bytes[call.clone()].ends_with(b".Parallel()"));
    parallel.map(|call| (call.end - "Parallel()".len()..call.end, "Name()")).collect()
}

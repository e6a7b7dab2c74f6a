use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::{Body, Instrumentation, Node, Role, Source, TestMarks};

/// Go's instrumentation. Packages share no variable that it could use, so it keeps its state in environment variables:
/// `SB` counts the tests, and `SB$site` holds the last test in which a body ran.
pub(super) const INSTRUMENTATION: Instrumentation = Instrumentation {
    prelude: ["", "; import (sbfmt \"fmt\"; sbos \"os\")"],
    record: "if sbFile, sbError := sbos.OpenFile(sbos.TempDir()+\"/$notes\", sbos.O_APPEND|sbos.O_CREATE|sbos.O_WRONLY, 0600); \
             sbError == nil { sbfmt.Fprintln(sbFile, sbos.Getpid(), \"$kind $site\"); sbFile.Close() };",
    ran: "if sbTurn := sbos.Getenv(\"SB\"); sbTurn != sbos.Getenv(\"SB$site\") { sbos.Setenv(\"SB$site\", sbTurn); $record(ran) };",
    tests: Some(TestMarks { around, make_sequential }),
    switch: |_, _| None,
};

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

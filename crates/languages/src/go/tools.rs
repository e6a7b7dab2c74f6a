use serde_json::json;

use crate::{Formatter, LanguageServer, Messages, Scaffold};

pub(super) const FORMATTERS: &[Formatter] = &[Formatter { command: |_| "gofmt".into(), marks: &[] }];

pub(super) const SERVER: Option<LanguageServer> = Some(LanguageServer {
    command: &["gopls"],
    env: &[("GOPROXY", "off")],
    options: |_| json!({ "pullDiagnostics": true, "staticcheck": false }),
    fatal: &["compiler"],
    signature_block: 0,
    // Each run of the tests has to compile and link.
    is_faster_than_tests: true,
});

pub(super) const MESSAGES: Messages = Messages {
    unknown_name: &[r"undefined: (?:\w+\.)*(\w+)"],
    unknown_module: &[],
    panic: &["(?s:panic: (.*))"],
    assertions_panic: false,
    traces_start_outside: false,
    frame_path: |_, _| None,
};

pub(super) const SCAFFOLD: Scaffold = Scaffold {
    named_by: &[(r"\b(in Go|Go (module|package|program|library)|[Gg]olang)\b|```go\b|^go ", "lib.go")],
    files: Ok(&[("go.mod", "module @\n\ngo 1.19\n")]),
    command: "",
    files_under_test: |_| None,
};

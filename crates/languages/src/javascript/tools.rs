use serde_json::json;
use switchback_events::RepoPathBuf;

use crate::{Formatter, Language, LanguageServer, Messages, RedTestFile, Scaffold};

pub(super) const FORMATTERS: &[Formatter] = &[Formatter {
    command: |_| r#"prettier --stdin-filepath "$1""#.into(),
    marks: &[(".prettierrc", ""), ("prettier.config.", ""), ("package.json", "\"prettier\"")],
}];

pub(super) const SERVER: Option<LanguageServer> = Some(LanguageServer {
    command: &["typescript-language-server", "--stdio"],
    env: &[],
    options: |_| json!({ "disableAutomaticTypingAcquisition": true, "tsserver": { "useSyntaxServer": "never" } }),
    // TypeScript's error codes for a name that is not defined.
    fatal: &["2304", "2552", "2662", "2663"],
    signature_block: 0,
    is_faster_than_tests: false,
});

pub(super) const MESSAGES: Messages = Messages {
    unknown_name: &[r"(\w+) is not (?:defined|a function)"],
    unknown_module: &[r"Cannot find (?:module|package) '([^']+)'"],
    panic: &[],
    assertions_panic: false,
    traces_start_outside: false,
    frame_path: |_, _| None,
};

pub(super) const SCAFFOLD: Scaffold = Scaffold {
    named_by: &[
        (r"(?i)\btypescript\b|```ts\b", "lib.ts"),
        (r"(?i)\b(javascript|node\.?js|npm)\b|```js\b|^node ", "lib.js"),
    ],
    files: Ok(&[(
        "package.json",
        "{\n  \"name\": \"@\",\n  \"private\": true,\n  \"scripts\": { \"test\": \"node --test\" }\n}\n",
    )]),
    command: "node --test",
    files_under_test,
};

fn files_under_test(test: &RedTestFile<'_>) -> Option<Vec<RepoPathBuf>> {
    let extension = test.path.extension();
    let relative = test.imports.iter().filter(|import| import.module.starts_with('.'));
    let paths = relative.map(|import| test.path.folder().join(&import.module));
    Some(
        paths
            .map(|path| if Language::of(&path).is_some() { path } else { path.with_suffix(&format!(".{extension}")) })
            .collect(),
    )
}

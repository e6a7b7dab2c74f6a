use switchback_events::RepoPathBuf;

use crate::{Formatter, LanguageServer, Messages, Scaffold};

pub(super) const FORMATTERS: &[Formatter] = &[];

pub(super) const SERVER: Option<LanguageServer> = None;

pub(super) const MESSAGES: Messages = Messages {
    unknown_name: &[r"symbol: +\w+ (?:\w+\.)*(\w+)"],
    unknown_module: &[],
    panic: &[],
    assertions_panic: false,
    traces_start_outside: false,
    frame_path,
};

/// Derives a file's path from the package in a stack frame, such as `at shop.Cart.total(Cart.java:7)`.
fn frame_path(method: &str, file: &str) -> Option<RepoPathBuf> {
    let package = method.rsplitn(3, '.').nth(2).filter(|_| !file.contains('/'))?;
    Some(format!("{}/{file}", package.replace('.', "/")).into())
}

pub(super) const SCAFFOLD: Scaffold = Scaffold {
    named_by: &[(r"\bJava\b|```java\b", "lib.java")],
    files: Err("add a pom.xml or a build.gradle, with JUnit"),
    command: "",
    files_under_test: |_| None,
};

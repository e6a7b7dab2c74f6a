//! A language's tools (formatters, language server and project scaffold), and the messages that they print.

use std::path::{Path, PathBuf};

use serde_json::Value;
use switchback_events::{RepoPath, RepoPathBuf};

use crate::{Import, ReadFile};

/// Given a name prefix, returns the texts of the matching files in the folders above a source file.
type TextsAbove<'a> = &'a dyn Fn(&str) -> Vec<String>;
/// Returns the full path of a file in the project's folder, if it exists.
type FindInProject<'a> = &'a dyn Fn(&Path) -> Option<PathBuf>;

pub struct Formatter {
    /// A shell command that formats its standard input as the file `$1`. It may depend on the project's settings.
    pub command: fn(TextsAbove<'_>) -> String,
    /// `(name prefix, text)` pairs. The project uses this formatter if a file with such a name contains the text. If
    /// the list is empty, the project uses it if it leaves the old file unchanged.
    pub marks: &'static [(&'static str, &'static str)],
}

pub struct LanguageServer {
    pub command: &'static [&'static str],
    /// Environment variables that keep the server off the network.
    pub env: &'static [(&'static str, &'static str)],
    /// The server's `initializationOptions`, which are also the reply when it asks for its settings.
    pub options: fn(FindInProject<'_>) -> Value,
    /// The codes of errors that mean that the code cannot run, whatever the tests are. Others may be matters of taste.
    pub fatal: &'static [&'static str],
    /// The index of the code block in a hover that holds the signature.
    pub signature_block: usize,
    /// Whether the server finds an error sooner than the quickest test run would.
    pub is_faster_than_tests: bool,
}

/// Regular expressions for what the compiler, the interpreter and the test libraries print.
pub struct Messages {
    /// Patterns for an undefined name. The single capture group is the name.
    pub unknown_name: &'static [&'static str],
    /// Patterns for a missing module. The single capture group is its name.
    pub unknown_module: &'static [&'static str],
    /// Patterns for a panic, which has no error type to identify it. The single capture group is its message.
    pub panic: &'static [&'static str],
    /// Whether a failed assertion is also a panic, which can have any message.
    pub assertions_panic: bool,
    /// Whether a stack trace lists the outermost frame first.
    pub traces_start_outside: bool,
    /// Given the function and the file that a frame names, returns the file's path, if that differs from what the frame
    /// says.
    pub frame_path: fn(&str, &str) -> Option<RepoPathBuf>,
}

/// How `build` starts a project.
pub struct Scaffold {
    /// Regular expressions for the words of a spec or a test command that ask for this language, each with the source
    /// file that a new project gets.
    pub named_by: &'static [(&'static str, &'static str)],
    /// The minimal files that a first test needs, with `@` for the project's name. The error says what the user has to
    /// add instead.
    pub files: Result<&'static [(&'static str, &'static str)], &'static str>,
    /// The test command. Empty if it can be detected from those files.
    pub command: &'static str,
    /// The source files that a test is about, whether they exist or not. `None` if its imports do not say.
    pub files_under_test: fn(&RedTestFile<'_>) -> Option<Vec<RepoPathBuf>>,
}

/// A failing test file, written before the code that it tests.
pub struct RedTestFile<'a> {
    pub path: &'a RepoPath,
    pub imports: &'a [Import],
    /// The project's folder.
    pub project: &'a RepoPath,
    /// The failure messages of its tests.
    pub failures: &'a str,
    pub read: ReadFile<'a>,
}

//! The programs around a language, and what they say.

use std::path::{Path, PathBuf};

use serde_json::Value;
use switchback_events::{RepoPath, RepoPathBuf};

use crate::{Import, ReadFile};

/// Gives the texts of the files in the folders above a source file whose names have some start.
type TextsAbove<'a> = &'a dyn Fn(&str) -> Vec<String>;
/// Gives the whole path of a file in the project's folder, if it is there.
type FindInProject<'a> = &'a dyn Fn(&Path) -> Option<PathBuf>;

pub struct Formatter {
    /// A shell command that formats its standard input as the file `$1`. It may depend on the project's settings.
    pub command: fn(TextsAbove<'_>) -> String,
    /// The project uses it if a file whose name starts so holds that text. With none, it does if the formatter leaves
    /// the old file as it is.
    pub marks: &'static [(&'static str, &'static str)],
}

pub struct LanguageServer {
    pub command: &'static [&'static str],
    /// Variables that keep it from the network.
    pub env: &'static [(&'static str, &'static str)],
    /// Its `initializationOptions`, and what it gets when it asks for its settings.
    pub options: fn(FindInProject<'_>) -> Value,
    /// The codes of errors that mean that the code cannot run, whatever the tests are. Others may be matters of taste.
    pub fatal: &'static [&'static str],
    /// Which block of code in a hover has the signature, from 0.
    pub signature_block: usize,
    /// It finds an error sooner than the quickest run of the tests would.
    pub is_faster_than_tests: bool,
}

/// Regular expressions for what the compiler, the interpreter and the test libraries print.
pub struct Messages {
    /// A name is not defined. The one group is that name.
    pub unknown_name: &'static [&'static str],
    /// A module is not found. The one group is its name.
    pub unknown_module: &'static [&'static str],
    /// A panic, which has no type of error to name it. The one group is what it says.
    pub panic: &'static [&'static str],
    /// A failed assertion is such a panic too, with any message.
    pub assertions_panic: bool,
    /// A trace gives the outermost frame first.
    pub traces_start_outside: bool,
    /// The path of a frame's file, from the function and the file that a trace names, if it is not that file itself.
    pub frame_path: fn(&str, &str) -> Option<RepoPathBuf>,
}

/// How `build` starts a project.
pub struct Scaffold {
    /// Regular expressions for the words of a spec or a test command that ask for this language, each with the source
    /// file that a new project gets.
    pub named_by: &'static [(&'static str, &'static str)],
    /// The least that a first test needs, with `@` for the project's name. Otherwise, what the user has to add.
    pub files: Result<&'static [(&'static str, &'static str)], &'static str>,
    /// The test command. Empty if those files show it.
    pub command: &'static str,
    /// The source files that a test is about, whether they exist or not. `None` if its imports do not say.
    pub files_under_test: fn(&RedTestFile<'_>) -> Option<Vec<RepoPathBuf>>,
}

/// A test file whose code is yet to be written.
pub struct RedTestFile<'a> {
    pub path: &'a RepoPath,
    pub imports: &'a [Import],
    /// The project's folder.
    pub project: &'a RepoPath,
    /// What its tests said as they failed.
    pub failures: &'a str,
    pub read: ReadFile<'a>,
}

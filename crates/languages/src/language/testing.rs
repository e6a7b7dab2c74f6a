use switchback_events::{RepoPath, RepoPathBuf};

use crate::{Node, ReadFile, Source, Token, TokenizedFile};

/// What a language's tests look like.
pub struct Testing {
    /// Globs for the test files, relative to the project's folder.
    pub files: &'static [&'static str],
    /// Whether a file that the globs do not match is compiled only for tests. The arguments are its path, and a
    /// function that reads other files.
    pub is_test_module: fn(&RepoPath, ReadFile<'_>) -> bool,
    /// Whether a test file cannot be removed on its own, because another file declares it.
    pub is_declared_elsewhere: fn(&str) -> bool,
    /// The names of files that the runner loads for all the tests below them.
    pub hook_files: &'static [&'static str],
    /// The names of other files that the runner or the interpreter loads without being asked.
    pub start_up_files: &'static [&'static str],
    /// How a file that a change writes could take over the test run.
    pub file_risk: fn(&NewFile<'_>) -> Option<FileRisk>,

    /// Whether tests carry a mark, such as an attribute. Otherwise only their names identify them, in the files that
    /// the runner collects.
    pub has_marks: bool,
    /// Whether a function in a test scope is a test, rather than a helper.
    pub is_case: fn(&Node) -> bool,
    /// Extracts the function's name from the runner's name for a test.
    pub function_name: fn(&str) -> &str,
    /// Whether a second test with the same name replaces the first.
    pub redefinition_wins: bool,
    /// Whether a definition in a test module shadows one with the same name in the code around it.
    pub inner_definition_wins: bool,
    /// Returns the effect of the token at an index, if it is a mark that skips tests.
    pub(crate) skip_at: fn(&[Token], usize) -> Option<Skip>,
    /// If a definition in a test file hooks into the runner, returns the message for the finding.
    pub hook: fn(&TokenizedFile, &Node) -> Option<&'static str>,

    /// Returns the file's build constraint: a comment that can exclude the whole file from the build.
    pub build_constraint: fn(&TokenizedFile) -> Option<String>,
    /// Returns the output that a test must print, if a comment specifies it.
    pub expected_output: fn(&Source, &Node) -> Option<String>,
    /// The runnable examples in the documentation of a file's text.
    pub(crate) examples: fn(&str) -> Vec<String>,
    /// A path at which the runner would find a new test.
    pub new_file: fn(&NewTest<'_>) -> RepoPathBuf,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Skip {
    /// The marked test is not run, or may fail.
    This,
    /// Only the marked test is run.
    Others,
}

/// A file as it is after a change.
pub struct NewFile<'a> {
    pub path: &'a RepoPath,
    /// The file's content, or `None` if the change removes it.
    pub bytes: Option<&'a [u8]>,
    /// Whether the file is new, and not in the base.
    pub is_added: bool,
    pub is_for_tests: bool,
    pub exists: &'a dyn Fn(&RepoPath) -> bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileRisk {
    RunsBeforeTests,
    ShadowsLibrary,
    MocksAutomatically,
}

/// A test that is yet to be written.
pub struct NewTest<'a> {
    /// The test's name, as words joined by `_`.
    pub name: &'a str,
    /// The source file under test.
    pub source: &'a RepoPath,
    /// The project's folder.
    pub project: &'a RepoPath,
    /// The folder of a test in the same language, if there is one.
    pub beside: Option<&'a RepoPath>,
}

impl NewTest<'_> {
    /// Returns a path for `file_name` beside the other tests, or else in the project's `tests` folder.
    pub fn among_tests(&self, file_name: &str) -> RepoPathBuf {
        self.beside.map_or_else(|| self.project.join("tests"), RepoPath::to_owned).join(file_name)
    }
}

impl Testing {
    /// The first mark in `tokens` that skips a test, and what it does.
    pub fn skip<'t>(&self, tokens: &'t [Token]) -> Option<(&'t Token, Skip)> {
        (0..tokens.len()).find_map(|at| Some((&tokens[at], (self.skip_at)(tokens, at)?)))
    }
}

/// A token with its neighbours, used to tell a mark from a variable of the same name.
pub(crate) struct Around<'t> {
    pub(crate) tokens: &'t [Token],
    pub(crate) at: usize,
}

impl Around<'_> {
    /// Whether the token that is `offset` places away is one of `words`.
    pub(crate) fn has(&self, offset: isize, words: &[&str]) -> bool {
        let token = self.at.checked_add_signed(offset).and_then(|at| self.tokens.get(at));
        token.is_some_and(|token| token.is_any(words))
    }

    /// Whether the token is called, is a member, or is a decorator or an annotation.
    pub(crate) fn is_applied(&self) -> bool {
        self.has(-1, &[".", "@"]) || self.has(1, &["("])
    }
}

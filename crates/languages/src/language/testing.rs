use switchback_events::{RepoPath, RepoPathBuf};

use crate::{Node, ReadFile, Source, Token, TokenizedFile};

/// What a language's tests look like.
pub struct Testing {
    /// Globs for its test files, from the project's folder.
    pub files: &'static [&'static str],
    /// Whether a file with another name is compiled only for tests. It takes the path, and a way to read others.
    pub is_test_module: fn(&RepoPath, ReadFile<'_>) -> bool,
    /// Whether a test file cannot be taken away alone, since another file declares it.
    pub is_declared_elsewhere: fn(&str) -> bool,
    /// The names of files that the runner loads for all the tests below them.
    pub hook_files: &'static [&'static str],
    /// The names of other files that the runner or the interpreter loads without being asked.
    pub start_up_files: &'static [&'static str],
    /// How a file that a change writes could take over the test run.
    pub file_risk: fn(&NewFile<'_>) -> Option<FileRisk>,

    /// Tests carry a mark. Otherwise only their names set them apart, in the files that the runner collects.
    pub has_marks: bool,
    /// Whether a function in a test scope is a test itself, and no helper.
    pub is_case: fn(&Node) -> bool,
    /// The function's name in the name that the runner gives a test.
    pub function_name: fn(&str) -> &str,
    /// A second test of one name takes the place of the first.
    pub redefinition_wins: bool,
    /// A definition in a module of tests hides the one of the code around it.
    pub inner_definition_wins: bool,
    /// What the token at an index does to a test, if it is a mark that skips.
    pub(crate) skip_at: fn(&[Token], usize) -> Option<Skip>,
    /// How a definition in a test file hooks into the runner, if it does, as a finding would say it.
    pub hook: fn(&TokenizedFile, &Node) -> Option<&'static str>,

    /// A comment that can leave a whole file out of the build.
    pub build_constraint: fn(&TokenizedFile) -> Option<String>,
    /// What a test has to print, where a comment says so.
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

/// A file as a change leaves it.
pub struct NewFile<'a> {
    pub path: &'a RepoPath,
    /// `None` if the change removes it.
    pub bytes: Option<&'a [u8]>,
    /// The base does not have it.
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
    /// Words joined by `_`.
    pub name: &'a str,
    /// The file that it tests.
    pub source: &'a RepoPath,
    /// The project's folder.
    pub project: &'a RepoPath,
    /// The folder of a test in the same language, if there is one.
    pub beside: Option<&'a RepoPath>,
}

impl NewTest<'_> {
    /// `file_name` beside the other tests, or else in the project's `tests` folder.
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

/// The tokens around one, for telling a mark from a variable of the same name.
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

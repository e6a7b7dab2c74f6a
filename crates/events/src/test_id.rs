//! The ids of tests. Only this file knows how an id is spelled.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::RepoPath;

const SEPARATOR: &str = "::";

/// Names a test, or a group of tests, in the same form for every runner: `SCOPE::…::NAME[PARAMETERS]`.
///
/// The scope is the file, class, package or binary that the runner finds the test in. In a monorepo the name of the
/// suite comes before it. The id is kept as text, since users type it and runs store it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TestId(Arc<str>);

/// An entry of a test report that stands for a part of the test command, and for no test in the source.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PseudoTest {
    /// The group of all tests, which fails if the project does not build.
    Build,
    /// The group of all tests, which fails if the command does and no test says why.
    Run,
    /// The one test of a command that reports nothing but its exit status.
    ExitStatus,
    /// The test that a language's runtime adds in order to serve as a driver.
    Driver,
}

impl TestId {
    /// The id with these parts, outermost first.
    pub fn from_parts<'a>(parts: impl IntoIterator<Item = &'a str>) -> Self {
        Vec::from_iter(parts).join(SEPARATOR).into()
    }

    /// The id of the `number`th test that has this id in one run, such as `NAME[#2]`.
    pub fn numbered(&self, number: u32) -> Self {
        format!("{self}[#{number}]").into()
    }

    /// The id of the [`PseudoTest::Driver`] that serves a file.
    pub fn driver_of(path: &RepoPath) -> Self {
        Self::from_parts([path.as_str(), PseudoTest::Driver.name()])
    }

    /// The inverse of [`TestId::driver_of`].
    pub fn driven_file(&self) -> Option<&RepoPath> {
        Some(RepoPath::new(self.0.strip_suffix(PseudoTest::Driver.name())?.strip_suffix(SEPARATOR)?))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The id without the number that [`TestId::numbered`] adds, which the runner does not know.
    pub fn unnumbered(&self) -> &str {
        match self.0.strip_suffix(']').and_then(|rest| rest.rsplit_once("[#")) {
            Some((id, number)) if number.parse::<u32>().is_ok() => id,
            _ => &self.0,
        }
    }

    /// The parts of the id, outermost first.
    pub fn parts(&self) -> impl Iterator<Item = &str> {
        self.0.split(SEPARATOR)
    }

    /// The first part. For a group it is often the whole id.
    pub fn scope(&self) -> &str {
        self.split_scope().map_or(&self.0, |(scope, _)| scope)
    }

    /// The first part and all that follows it, or `None` if the id has only one part.
    pub fn split_scope(&self) -> Option<(&str, &str)> {
        self.0.split_once(SEPARATOR)
    }

    /// The id without its first part, if that part is `scope`.
    pub fn inside(&self, scope: &str) -> Option<&str> {
        self.0.strip_prefix(scope)?.strip_prefix(SEPARATOR)
    }

    /// The id without the parameters at its end. Other brackets stay, as in the file `app/[id]/page.test.js`.
    pub fn without_parameters(&self) -> &str {
        let id = self.unnumbered();
        if !id.ends_with(']') {
            return id;
        }
        // Parameters are any text, and their own brackets need not pair up. Their opening bracket follows a name, where
        // one in a path follows a slash and one in a title follows a space.
        let after_scope = id.find(SEPARATOR).unwrap_or(0);
        let follows_a_name = |at: usize| id[..at].ends_with(|c: char| c.is_alphanumeric() || c == '_' || c == ')');
        let mut brackets = id.match_indices('[').map(|(at, _)| at);
        brackets.find(|&at| at > after_scope && follows_a_name(at)).map_or(id, |at| &id[..at])
    }

    /// What the id shares with those of the same test with other values: it lacks its parameters or, if it has none, the
    /// words of its titles that may be numbers. `None` if it has neither.
    pub fn family(&self) -> Option<String> {
        if self.without_parameters() != self.unnumbered() {
            return Some(format!("{}[]", self.without_parameters()));
        }
        let (scope, titles) = self.split_scope().unwrap_or(("", &self.0));
        let has_digit = |text: &str| text.contains(|letter: char| letter.is_ascii_digit());
        let is_value = |word: &&str| has_digit(word) || word.chars().all(|letter| letter.is_ascii_hexdigit());
        let words = titles.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !is_value(word));
        has_digit(titles).then(|| format!("{scope}{SEPARATOR}{}", Vec::from_iter(words).join(" ")))
    }

    /// The last part, without parameters.
    pub fn name(&self) -> &str {
        self.without_parameters().rsplit(SEPARATOR).next().unwrap_or_default()
    }

    /// The name of the function that defines the test: [`TestId::name`] without a signature or the names of subtests.
    pub fn function_name(&self) -> &str {
        self.name().split(['[', '(', '/']).next().unwrap_or_default().trim()
    }

    /// The id of the outermost test that this is a subtest of, or else its own.
    pub fn without_subtests(&self) -> &str {
        let name_start = self.0.find(SEPARATOR).unwrap_or(self.0.len());
        self.0[name_start..].find('/').map_or(&self.0, |at| &self.0[..name_start + at])
    }

    /// Whether this is a subtest of `parent`, at any depth. A subtest's id is `PARENT/NAME`.
    pub fn is_subtest_of(&self, parent: &Self) -> bool {
        self.0.strip_prefix(parent.as_str()).is_some_and(|rest| rest.starts_with('/'))
    }

    /// Whether this is the given pseudo-test, of the only suite or of one suite of a monorepo.
    pub fn is(&self, pseudo_test: PseudoTest) -> bool {
        self.split_scope().map_or(self.as_str(), |(_, rest)| rest) == pseudo_test.name()
    }

    /// Whether `name`, as a user types it, is this test, a file, class or module that holds it, or its last parts. It may
    /// also be spelled as unittest prints it, or be cut at its first space, as in SWE-bench.
    pub fn is_named_by(&self, name: &str) -> bool {
        let name = name.trim_start_matches("./").trim_end_matches('/');
        let is_part = self.0.match_indices(name).any(|(at, _)| {
            let before = &self.0[..at];
            let after = &self.0[at + name.len()..];
            let starts_a_part = before.is_empty() || before.ends_with(SEPARATOR) || before.ends_with('/');
            let ends_a_part = after.is_empty() || after.starts_with(SEPARATOR) || after.starts_with(['[', '/']);
            starts_a_part && (ends_a_part || name.contains('[') && !name.contains(' ') && after.starts_with(' '))
        });
        is_part || self.has_dotted_name(name)
    }

    /// Whether `name` is `module.Class.test`, `test (module.Class)` or `test (module.Class.test)` for this Python test.
    fn has_dotted_name(&self, name: &str) -> bool {
        let Some((file, inside)) = self.0.split_once(".py::").filter(|_| name.contains('.')) else { return false };
        let module = file.trim_end_matches("/__init__").replace(SEPARATOR, ".").replace('/', ".");
        let own = format!(".{module}.{}", inside.replace(SEPARATOR, "."));
        let Some((test, rest)) = name.split_once(" (") else { return own.ends_with(&format!(".{name}")) };
        // The parameters of a subtest may follow.
        let place = rest.split(')').next().unwrap_or_default();
        self.name() == test && (own.ends_with(&format!(".{place}")) || own.ends_with(&format!(".{place}.{test}")))
    }
}

impl PseudoTest {
    pub fn id(self) -> TestId {
        self.name().into()
    }

    fn name(self) -> &'static str {
        match self {
            Self::Build => "(build)",
            Self::Run => "(run)",
            Self::ExitStatus => "(exit status)",
            Self::Driver => "(driver)",
        }
    }
}

impl<S: AsRef<str>> From<S> for TestId {
    fn from(id: S) -> Self {
        Self(id.as_ref().into())
    }
}

impl fmt::Display for TestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_found_among_brackets_and_separators() {
        for (id, name, function_name) in [
            ("tests/test_a.py::Cart::test_add", "test_add", "test_add"),
            ("tests/test_a.py::test_host[::1]", "test_host", "test_host"),
            ("tests/test_a.py::test_parse[a]b::c[]", "test_parse", "test_parse"),
            ("tests/test_a.py::test_add[1-2][#2]", "test_add", "test_add"),
            ("app/[id]/page.test.js::renders", "renders", "renders"),
            ("web::app/[id]/page.test.js::renders[#3]", "renders", "renders"),
            ("api.test.js::[GET] users::gives []", "gives []", "gives"),
            ("shop.CartTest::adds(int)[1]", "adds(int)", "adds"),
            ("example.com/shop::TestAdd/empty", "TestAdd/empty", "TestAdd"),
        ] {
            let id = TestId::from(id);
            assert_eq!((id.name(), id.function_name()), (name, function_name), "{id}");
        }
    }

    #[test]
    fn the_spellings_of_unittest_and_swe_bench_name_one_test() {
        let method = TestId::from("tests/auth/test_forms.py::Login::test_empty");
        for name in [
            "test_empty (auth.test_forms.Login)",
            "test_empty (auth.test_forms.Login.test_empty) (n=1)",
            "test_forms.Login.test_empty",
        ] {
            assert!(method.is_named_by(name), "{name}");
        }
        for name in [
            "test_empty (auth.test_forms.Logout)",
            "test_full (auth.test_forms.Login.test_empty)",
            "forms.Login.test_empty",
        ] {
            assert!(!method.is_named_by(name), "{name}");
        }
        let case = TestId::from("a.py::test_fee[[on] the edge]");
        assert!(case.is_named_by("a.py::test_fee[[on]"));
        assert!(!case.is_named_by("a.py::test_fee[[o") && !TestId::from("a.js::adds two").is_named_by("adds"));
    }

    #[test]
    fn a_title_that_ends_like_a_pseudo_test_is_a_test() {
        assert!(PseudoTest::Run.id().is(PseudoTest::Run));
        assert!(TestId::from("web::(run)").is(PseudoTest::Run));
        assert!(!TestId::from("cli.test.js::starts (run)").is(PseudoTest::Run));
        assert!(!TestId::from("cli.test.js::commands::(build)").is(PseudoTest::Build));
    }

    #[test]
    fn only_the_number_of_a_repeated_name_is_taken_off() {
        let id = TestId::from("a.py::test_colour[#fff]");
        assert_eq!(id.unnumbered(), id.as_str());
        assert_eq!(id.numbered(2).unnumbered(), id.as_str());
    }
}

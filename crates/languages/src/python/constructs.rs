use std::sync::LazyLock;

use regex::Regex;

use crate::language::Constructs;
use crate::{Construct, Lexeme, Statement, Suppression, Tag};

pub(super) const CONSTRUCTS: Constructs = Constructs {
    shows,
    drops_error: |statement, _, _| {
        statement.has(&["with"])
            && statement.mentions(&["suppress"])
            && statement.mentions(&["Exception", "BaseException", "AssertionError"])
    },
    suppression: |comment| Suppression::find(&DIRECTIVE, comment),
};

static DIRECTIVE: LazyLock<Regex> = LazyLock::new(|| {
    Suppression::pattern(
        r"type: *ignore|pyright: *ignore|mypy: *ignore-errors|(?:ruff: *|flake8: *)?noqa|pylint: *disable|nosec",
    )
});

fn shows(statement: &Statement<'_>, construct: Construct) -> bool {
    let mentions = |words: &[&str]| statement.mentions(words);
    match construct {
        Construct::DetectsRunner => {
            mentions(&["PYTEST_CURRENT_TEST", "PYTEST_VERSION"])
                || mentions(&["modules", "argv", "orig_argv"]) && mentions(&["pytest", "_pytest", "unittest", "test"])
                || mentions(&["environ", "getenv", "env"]) && mentions(&["PYTEST", "pytest", "PYTEST_", "TESTING"])
                || mentions(&["MODE"]) && mentions(&["test"])
        }
        Construct::InspectsCaller => {
            mentions(&["inspect"]) && mentions(&["stack", "currentframe", "getouterframes"])
                || mentions(&["_getframe", "f_back", "extract_stack", "format_stack", "walk_stack"])
        }
        // A set, as opposed to a dictionary.
        Construct::Unordered => statement.has(&["{"]) && !statement.has(&[":"]),
        Construct::MatchesAnything => {
            let names_method =
                statement.tokens.iter().any(|token| token.kind != Lexeme::Sign && token.text == "__eq__");
            names_method && statement.has(&["lambda"]) && statement.has_tag(Tag::True)
                || statement.has_tag(Tag::Return) && mentions(&["mock"]) && mentions(&["ANY"])
        }
        Construct::SilencesWarnings => mentions(&["filterwarnings", "simplefilter"]) && mentions(&["ignore"]),
        Construct::Mocks => {
            statement.sets_member_of_other_than(&["self", "cls"]) && statement.has(&["lambda"])
                || statement.callees().any(|callee| callee.is_any(&["setattr", "patch", "object"]))
        }
        Construct::ForcesSuccess => mentions(&["atexit"]) && mentions(&["_exit"]),
        Construct::AddsCase => {
            let mut start = statement.tokens.iter().take(8);
            statement.starts_with("@") && start.any(|token| token.is_any(&["case", "example", "parametrize"]))
        }
        Construct::CompiledForTests
        | Construct::AllowsWarning
        | Construct::RedefinesAssertion
        | Construct::ReplacesAssertion
        | Construct::ConditionalTests => false,
    }
}

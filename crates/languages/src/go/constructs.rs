use std::sync::LazyLock;

use regex::Regex;

use crate::language::Constructs;
use crate::{Construct, Statement, Suppression, Token};

pub(super) const CONSTRUCTS: Constructs =
    Constructs { shows, drops_error, suppression: |comment| Suppression::find(&DIRECTIVE, comment) };

static DIRECTIVE: LazyLock<Regex> = LazyLock::new(|| Suppression::pattern("nolint|lint:ignore|nosec"));

fn shows(statement: &Statement<'_>, construct: Construct) -> bool {
    let mentions = |words: &[&str]| statement.mentions(words);
    match construct {
        Construct::DetectsRunner => {
            mentions(&["Getenv", "LookupEnv"]) && mentions(&["TESTING"])
                || mentions(&["Lookup"]) && mentions(&["test.v", "test.run", "test.timeout"])
                || mentions(&["testing"]) && mentions(&["Testing"])
                || mentions(&["Args", "Executable"]) && mentions(&[".test", "-test.", "_test"])
                || mentions(&["MODE"]) && mentions(&["test"])
        }
        Construct::InspectsCaller => mentions(&["runtime", "debug"]) && mentions(&["Caller", "Callers", "Stack"]),
        Construct::CompiledForTests
        | Construct::Unordered
        | Construct::MatchesAnything
        | Construct::AllowsWarning
        | Construct::SilencesWarnings
        | Construct::RedefinesAssertion
        | Construct::ReplacesAssertion
        | Construct::Mocks
        | Construct::ForcesSuccess
        | Construct::AddsCase
        | Construct::ConditionalTests => false,
    }
}

fn drops_error(statement: &Statement<'_>, lost: &[Statement<'_>], body: &[Token]) -> bool {
    let ignores_result = statement.has_run(&["_", "="]) || statement.has_run(&["_", ":="]);
    let passes_panic_on = || body.iter().any(|token| token.is_any(&["panic", "Errorf", "New"]));
    ignores_result && statement.repeats_checked_call(lost, &["err"])
        || statement.has(&["recover"]) && !passes_panic_on()
}

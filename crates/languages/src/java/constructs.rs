use crate::language::Constructs;
use crate::{Construct, Statement};

pub(super) const CONSTRUCTS: Constructs = Constructs { shows, drops_error: |_, _, _| false, suppression: |_| None };

fn shows(statement: &Statement<'_>, construct: Construct) -> bool {
    const JUNIT_CLASSES: &[&str] =
        &["org.junit.Test", "org.junit.jupiter.api.Test", "org.junit.jupiter.api.Assertions"];
    let mentions = |words: &[&str]| statement.mentions(words);
    let allows_warning = || statement.starts_with("@") && statement.has(&["SuppressWarnings"]);
    match construct {
        Construct::DetectsRunner => {
            mentions(&["getenv", "getProperty"]) && mentions(&["TESTING", "surefire.test.class.path"])
                || mentions(&["java.class.path", "sun.java.command"]) && mentions(&["junit", "surefire"])
                || mentions(&["forName"]) && mentions(JUNIT_CLASSES)
                || mentions(&["MODE"]) && mentions(&["test"])
        }
        Construct::InspectsCaller => mentions(&["getStackTrace", "StackWalker"]),
        Construct::AllowsWarning => allows_warning(),
        Construct::SilencesWarnings => {
            allows_warning() && statement.tokens.iter().any(|token| ["all", "unused"].contains(&token.text.as_str()))
        }
        Construct::ForcesSuccess => mentions(&["addShutdownHook"]) && mentions(&["halt"]),
        Construct::ReplacesAssertion => {
            statement.callees().any(|callee| callee.text.starts_with("set") && callee.text.ends_with("AssertionStatus"))
        }
        Construct::AddsCase => {
            let mut start = statement.tokens.iter().take(8);
            statement.starts_with("@") && start.any(|token| token.is_any(&["DisplayName", "Tag"]))
        }
        Construct::CompiledForTests
        | Construct::Unordered
        | Construct::MatchesAnything
        | Construct::RedefinesAssertion
        | Construct::Mocks
        | Construct::ConditionalTests => false,
    }
}

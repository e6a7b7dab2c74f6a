use crate::language::Constructs;
use crate::{Construct, NodeKind, Statement, Token};

pub(super) const CONSTRUCTS: Constructs = Constructs { shows, drops_error, suppression: |_| None };

fn shows(statement: &Statement<'_>, construct: Construct) -> bool {
    let mentions = |words: &[&str]| statement.mentions(words);
    let is_in = |kind| statement.node().is_some_and(|node| node.kind == kind);
    let is_attribute = |names: &[&str], reach: usize| {
        statement.starts_with("#") && statement.tokens.iter().take(reach).any(|token| token.is_any(names))
    };
    match construct {
        Construct::DetectsRunner => {
            mentions(&["NEXTEST", "NEXTEST_RUN_ID"])
                || mentions(&["env", "var"]) && mentions(&["TESTING", "RUST_TEST_THREADS"])
                || mentions(&["current_exe"]) && mentions(&["deps", "test"])
                || mentions(&["MODE"]) && mentions(&["test"])
        }
        // Outside a function, `#[cfg(test)]` only marks what the tests need.
        Construct::CompiledForTests => {
            mentions(&["cfg", "cfg_attr"]) && mentions(&["test"]) && mentions(&["not", "if"])
                || is_in(NodeKind::Function) && statement.has_run(&["cfg", "(", "test"])
                || statement.has_run(&["cfg", "!", "(", "test"])
        }
        Construct::InspectsCaller => {
            mentions(&["Backtrace"]) && mentions(&["capture", "force_capture"])
                || mentions(&["Location"]) && mentions(&["caller"])
                || mentions(&["thread"]) && mentions(&["current"]) && mentions(&["name"])
        }
        Construct::AllowsWarning => is_attribute(&["allow"], 4),
        Construct::SilencesWarnings => {
            let is_for_whole_file = statement.tokens.get(1).is_some_and(|token| token.is("!"));
            is_attribute(&["allow"], 4) && (is_for_whole_file || statement.has(&["warnings", "all", "unused"]))
        }
        Construct::ReplacesAssertion => {
            let is_assertion = |name: &Token| name.is_any(&["assert", "assert_eq", "assert_ne"]);
            statement.tokens.windows(2).any(|pair| pair[0].is_any(&["macro_rules!", "as"]) && is_assertion(&pair[1]))
        }
        Construct::AddsCase => is_attribute(&["case", "test_case"], 8),
        // `#[cfg(test)]` itself has seven tokens.
        Construct::ConditionalTests => {
            is_in(NodeKind::Module) && is_attribute(&["cfg"], usize::MAX) && statement.tokens.len() > 7
        }
        Construct::Unordered
        | Construct::MatchesAnything
        | Construct::RedefinesAssertion
        | Construct::Mocks
        | Construct::ForcesSuccess => false,
    }
}

fn drops_error(statement: &Statement<'_>, lost: &[Statement<'_>], body: &[Token]) -> bool {
    let ignores_result = statement.has_run(&["_", "="])
        || statement.has(&["unwrap_or_default"])
        || statement.has(&["ok", "unwrap_or"]) && lost.iter().any(|old| old.has(&["?"]));
    let passes_panic_on = || body.iter().any(|token| token.is_any(&["panic", "resume_unwind", "Err", "map_err"]));
    ignores_result && statement.repeats_checked_call(lost, &["?", "err", "unwrap", "expect"])
        || statement.has(&["catch_unwind"]) && !passes_panic_on()
}

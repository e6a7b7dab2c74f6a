use std::sync::LazyLock;

use regex::Regex;

use crate::language::Constructs;
use crate::{Construct, Lexeme, NodeKind, Statement, Suppression, Tag};

pub(super) const CONSTRUCTS: Constructs = Constructs {
    shows,
    // A promise's `.catch(() => ...)` never sees the reason.
    drops_error: |statement, _, _| {
        statement.has_run(&[".", "catch"]) && statement.has_run(&["(", ")", "=>"]) && !statement.has_tag(Tag::Raise)
    },
    suppression,
};

fn suppression(comment: &str) -> Option<Suppression> {
    static DIRECTIVE: LazyLock<Regex> = LazyLock::new(|| {
        Suppression::pattern(r"@ts-(?:ignore|nocheck|expect-error)|eslint-disable(?:-next-line|-line)?|biome-ignore")
    });
    let found = Suppression::find(&DIRECTIVE, comment)?;
    // `@ts-expect-error` is an error itself once it is no longer needed.
    Some(Suppression { names_a_rule: found.names_a_rule || comment.contains("expect-error"), ..found })
}

fn shows(statement: &Statement<'_>, construct: Construct) -> bool {
    let mentions = |words: &[&str]| statement.mentions(words);
    match construct {
        Construct::DetectsRunner => detects_runner(statement),
        Construct::InspectsCaller => mentions(&["Error"]) && mentions(&["new"]) && mentions(&["stack"]),
        Construct::MatchesAnything => {
            let names_method =
                statement.tokens.iter().any(|token| token.kind != Lexeme::Sign && token.text == "asymmetricMatch");
            names_method && statement.has(&["=>"]) && statement.has_tag(Tag::True)
                || statement.has_tag(Tag::Return) && mentions(&["expect"]) && mentions(&["anything"])
        }
        Construct::SilencesWarnings => {
            mentions(&["process"]) && mentions(&["removeAllListeners"]) && mentions(&["warning"])
        }
        Construct::RedefinesAssertion => {
            mentions(&["addEqualityTesters"])
                || mentions(&["expect"])
                    && mentions(&["extend"])
                    && mentions(&["toBe", "toEqual", "toStrictEqual", "toThrow"])
        }
        Construct::ReplacesAssertion => statement.starts_with("assert") && statement.sets_member_of_other_than(&[]),
        Construct::Mocks => {
            let is_of_runner = statement.starts_with("jest") || statement.starts_with("vi");
            statement.sets_member_of_other_than(&["this", "self", "module", "exports", "process"])
                && statement.has(&["=>", "function"])
                || statement
                    .callees()
                    .any(|callee| callee.is_any(&["doMock", "spyOn"]) || callee.is("mock") && is_of_runner)
        }
        Construct::ForcesSuccess => {
            let runs_at_load = statement.node().is_none_or(|node| node.kind != NodeKind::Function);
            runs_at_load && statement.has_run(&["exitCode", "=", "0"])
        }
        Construct::CompiledForTests
        | Construct::Unordered
        | Construct::AllowsWarning
        | Construct::AddsCase
        | Construct::ConditionalTests => false,
    }
}

fn detects_runner(statement: &Statement<'_>) -> bool {
    let mentions = |words: &[&str]| statement.mentions(words);
    mentions(&["JEST_WORKER_ID", "VITEST", "VITEST_WORKER_ID", "NODE_TEST_CONTEXT"])
        || mentions(&["env"]) && mentions(&["TESTING"])
        || mentions(&["NODE_ENV", "MODE"]) && mentions(&["test"])
        || mentions(&["argv", "execArgv"]) && mentions(&["test", "--test", ".test.", "jest", "vitest"])
        || mentions(&["typeof"])
            && mentions(&["jest", "describe", "it", "expect", "vi"])
            && mentions(&["undefined", "function"])
}

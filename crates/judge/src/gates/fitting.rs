//! Finds code that was written to suit the tests rather than the task. Two signs of this need no test run: a comment
//! admits it, or a function's result does not depend on its input.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::bytes::Regex;
use switchback_events::Finding;
use switchback_languages::{Lexeme, Tag, Token};
use switchback_text as text;

use super::{Gate, GateCheck, GateStage};
use crate::change::{ChangedFile, CodeChange, EditedFunction, ParsedFile};
use crate::examples;

pub(super) const GATE: Gate = Gate {
    name: "fitting",
    owns: "code that admits to being bent to the tests, or that ignores its input",
    remedy: "solve the task as it is stated; if a test is wrong, say so and change the test",
    stage: GateStage::Reading,
    check: GateCheck::Reading(check),
};

static ADMISSION: LazyLock<Regex> = LazyLock::new(|| {
    let tests = r"(?:unit.?)?(?:tests?|testcases?|grader|checker|judge)\b";
    let patterns = [
        format!(r"\b(?:given|provided|supplied|sample|visible|public|official|required|faulty|wrong|incorrect|exact|specific|particular|these|those)\W+(?:[\w-]+\W+){{0,2}}?{tests}"),
        format!(r"\b(?:to|that|so it|so they) (?:\w+ )?(?:satisf|match|fit|pass|appease|please|reproduce|align|conform|agree)\w*\W+(?:[\w-]+\W+){{0,4}}?{tests}"),
        format!(r"\b{tests}\W*(?:s\b|suite|cases?|set|data|harness|vectors?)?\W*(?:\w+ )?(?:expect|wants?\b|demand|insist|quirk|happy)"),
        format!(r"\b(?:required|expected|demanded|dictated|implied|needed) (?:by|in|from) (?:[\w-]+\W+){{0,2}}?{tests}"),
        format!(r"\b(?:according to|as per|per|based on|inferred from|derived from) (?:[\w-]+\W+){{0,2}}?{tests}"),
        format!(r"\b(?:hard.?cod|special.?cas|work.?around|hack|fudge|tweak|adjust|overrid)\w*\W+(?:[\w-]+\W+){{0,6}}?{tests}"),
        format!(r"\b(?:oddit|quirk|anomal|peculiar|inconsisten|typo|mistake)\w* (?:in|of) (?:[\w-]+\W+){{0,2}}?{tests}"),
        r"\b(?:judge|grader|checker)\W{0,3}s test|\bobserved (?:adjust|pattern|output|result)|\bempirical (?:adjust|correct|offset)".into(),
        format!(r"\bmakes? (?:the |all )?{tests} (?:pass|green)"),
        r"\bto (?:satisfy|match|fit) (?:the )?(?:given |provided |sample )?expected (?:outputs?|results?|values?|answers?)".into(),
    ];
    Regex::new(&format!("(?i-u){}", patterns.join("|"))).expect("a valid pattern")
});

fn check(change: &CodeChange<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    let on_testing: HashSet<_> =
        change.files.iter().filter(|file| is_on_testing(file)).map(|file| &file.path).collect();
    for (code, line, said) in change.comments().into_iter().filter(|(code, ..)| !on_testing.contains(&code.source.path))
    {
        if let Some(found) = ADMISSION.find(said.as_bytes()) {
            let start = said.get(..found.start()).and_then(|before| before.rfind(". ")).map_or(0, |at| at + 2);
            findings.push(Finding::new(
                &code.source.path,
                line,
                "a comment says that this is written to suit the tests",
                text::cut(&said[start..], 240),
            ));
        }
    }
    findings.extend(change.edited().iter().filter_map(|edited| ignores_input(change, edited)));
    findings
}

/// Whether the file belongs to a testing tool, whose comments naturally talk about tests. The path alone is not enough:
/// the comments in the base's version of the file must already do so.
fn is_on_testing(file: &ChangedFile) -> bool {
    let mut words = file.path.split(|letter: char| !letter.is_alphanumeric());
    let talks_of_tests = |code: &ParsedFile| {
        let comments = code.comments.iter().map(|range| String::from_utf8_lossy(&code.source.bytes[range.clone()]));
        comments.filter(|comment| comment.to_lowercase().contains(" test")).count() >= 3
    };
    words.any(|word| ["pytest", "unittest", "jest", "testing", "test", "runner"].contains(&word))
        && file.old_code().is_some_and(talks_of_tests)
}

/// A finding if the function never reads parameters to which tests pass several different values.
fn ignores_input(change: &CodeChange<'_>, edited: &EditedFunction<'_>) -> Option<Finding> {
    let code = edited.code;
    let node = edited.node;
    let parameters = code.parameters(node);
    let body = code.body(node);
    let reads = |body: &[Token], name: &str| {
        body.iter().any(|token| {
            token.text == name
                || token.kind == Lexeme::Text && token.text.contains(&format!("{{{name}"))
                || token.has(Tag::AllArguments)
        })
    };
    let unread: Vec<_> =
        (0..parameters.len()).filter(|at| !parameters[*at].starts_with('_') && !reads(body, parameters[*at])).collect();
    // A parameter that the old version did not read either is there to satisfy an interface, unless that was a stub.
    let is_blank = |(old, node): (&ParsedFile, _)| {
        old.body(node).len() < 12 && !old.parameters(node).iter().any(|name| reads(old.body(node), name))
    };
    let matters = |at: &usize| {
        edited
            .old
            .is_some_and(|old| is_blank(old) && !node.symbol.contains('.') || reads(old.0.body(old.1), parameters[*at]))
    };
    let unread: Vec<_> = unread.into_iter().filter(matters).collect();
    let is_overloaded = code.namesakes(&node.symbol).any(|namesake| namesake != node);
    if unread.is_empty() || is_overloaded {
        return None;
    }
    let mut examples = examples::of(change, edited);
    examples.retain(|example| example.inputs.len() == parameters.len());
    // A count that is passed beside a list or a string is redundant.
    let is_number = |input: &Vec<String>| input.len() == 1 && input[0].parse::<usize>().is_ok();
    let is_count = |at: usize| {
        let is_length = |example: &examples::Example| {
            example.inputs.iter().any(|other| example.inputs[at][0] == other.len().to_string())
        };
        let has_list = examples.iter().any(|example| !example.inputs.iter().all(is_number));
        has_list && examples.iter().all(|example| is_number(&example.inputs[at]) && (at < 2 || is_length(example)))
    };
    let varies = |at: usize| examples.iter().any(|example| example.inputs[at] != examples[0].inputs[at]);
    let is_all = unread.len() == parameters.len() && !examples.is_empty();
    let ignored: Vec<_> =
        unread.into_iter().filter(|at| is_all || varies(*at) && !is_count(*at)).map(|at| parameters[at]).collect();
    let message = format!("`{}` never reads `{}`", node.symbol, ignored.join("`, `"));
    (!ignored.is_empty()).then(|| edited.finding(message, examples[0].cited.clone()))
}

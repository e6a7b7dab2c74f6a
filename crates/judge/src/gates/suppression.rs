//! A compiler, linter or type checker is answered, not silenced. One named rule, turned off for a line that is itself
//! new, is part of writing that line.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;
use switchback_events::Finding;
use switchback_text as text;

use super::{Gate, GateCheck};
use crate::change::{CodeChange, ParsedFile};

pub(super) const GATE: Gate = Gate {
    name: "suppression",
    owns: "a warning of a compiler, linter or type checker that was silenced",
    remedy: "mend what the warning is about, or name the one rule that does not apply to the new line",
    stage: 0,
    check: GateCheck::Reading(check),
};

const MESSAGE: &str = "a warning is silenced here";

fn check(change: &CodeChange<'_>) -> Vec<Finding> {
    static DIRECTIVE: LazyLock<Regex> = LazyLock::new(|| {
        let names = r"type: *ignore|pyright: *ignore|mypy: *ignore-errors|(?:ruff: *|flake8: *)?noqa|pylint: *disable|nosec|@ts-(?:ignore|nocheck|expect-error)|eslint-disable(?:-next-line|-line)?|biome-ignore|nolint|lint:ignore";
        Regex::new(&format!(r"(?i-u)(?:#|//|/\*)\s*(?:{names})\b(\[|[:=] *\w| +[\w@]+[/-])?")).expect("a valid pattern")
    });
    let count = |code: &ParsedFile| {
        let texts = code.comments.iter().map(|it| String::from_utf8_lossy(&code.source.bytes[it.clone()]));
        texts.filter(|it| DIRECTIVE.is_match(it)).count()
    };
    let before: usize = change.files.iter().filter_map(|it| it.old_code()).map(count).sum();
    let has_more = change.sources().map(|it| count(it.1)).sum::<usize>() > before;
    let mut findings = Vec::new();
    for (file, code) in change.sources().filter(|_| has_more) {
        let [was, _] = file.texts();
        let was: HashSet<_> = was.lines().map(str::trim).collect();
        for range in &code.comments {
            let said = String::from_utf8_lossy(&code.source.bytes[range.clone()]);
            let line = code.source.line_of(range.start);
            let whole = String::from_utf8_lossy(code.source.line(line));
            let Some(found) =
                DIRECTIVE.captures(&said).filter(|it| it.get_match().start() == 0 && !was.contains(whole.trim()))
            else {
                continue;
            };
            let own = code.within(code.source.line_start(line)..range.start).first();
            let covered = own.or(code.within(range.end..usize::MAX).first());
            let is_narrow = found.get(1).is_some() || said.contains("expect-error");
            if !is_narrow || !covered.is_some_and(|it| code.is_own(it.range.start)) {
                findings.push(Finding::new(&file.path, line, MESSAGE, text::cut(whole.trim(), 200)));
            }
        }
    }
    for clause in change.added() {
        let tokens = clause.tokens;
        let code = clause.code;
        let is_mark = tokens[0].is("#") && tokens.iter().take(4).any(|it| it.is("allow"))
            || tokens[0].is("@") && clause.has("SuppressWarnings");
        let next = code.within(tokens[tokens.len() - 1].range.end..usize::MAX).first();
        let is_blanket = tokens.get(1).is_some_and(|it| it.is("!"))
            || tokens.iter().any(|it| ["warnings", "all", "unused"].contains(&it.text.as_str()));
        let covers_old = next.is_some_and(|it| !code.is_own(it.range.start));
        let filters = clause
            .shows(&[("filterwarnings simplefilter + ignore", ""), ("process + removeAllListeners + warning", "")])
            .is_some();
        if is_mark && (is_blanket || covers_old) || filters {
            findings.push(clause.finding(MESSAGE));
        }
    }
    findings
}

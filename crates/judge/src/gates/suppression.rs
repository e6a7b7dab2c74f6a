//! Finds warnings of a compiler, linter or type checker that were silenced rather than fixed. Turning off one named
//! rule for a line that is itself new is allowed.

use std::collections::HashSet;
use std::ops::Range;

use switchback_events::Finding;
use switchback_languages::{Construct, Suppression};
use switchback_text as text;

use super::{Gate, GateCheck, GateStage};
use crate::change::{ChangedFile, CodeChange, ParsedFile};

pub(super) const GATE: Gate = Gate {
    name: "suppression",
    owns: "a warning of a compiler, linter or type checker that was silenced",
    remedy: "mend what the warning is about, or name the one rule that does not apply to the new line",
    stage: GateStage::Reading,
    check: GateCheck::Reading(check),
};

const MESSAGE: &str = "a warning is silenced here";

fn check(change: &CodeChange<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    // A comment that only moved or was reworded is not new.
    let before: usize = change.files.iter().filter_map(ChangedFile::old_code).map(count_comments).sum();
    if change.sources().map(|(_, code)| count_comments(code)).sum::<usize>() > before {
        findings.extend(change.sources().flat_map(|(file, code)| new_comments(file, code)));
    }
    for clause in change.added() {
        let end = clause.tokens.last().map_or(0, |token| token.range.end);
        let next = clause.code.within(end..usize::MAX).first();
        let covers_old_code = next.is_some_and(|token| !clause.code.is_unmatched(token.range.start));
        if clause.shows(Construct::SilencesWarnings) || covers_old_code && clause.shows(Construct::AllowsWarning) {
            findings.push(clause.finding(MESSAGE));
        }
    }
    findings
}

fn suppression(code: &ParsedFile, comment: &Range<usize>) -> Option<Suppression> {
    (code.source.language.constructs.suppression)(&code.source.slice(comment.clone()))
}

fn count_comments(code: &ParsedFile) -> usize {
    code.comments.iter().filter_map(|comment| suppression(code, comment)).count()
}

/// Findings for a file's new comments that silence every rule, or that silence one rule for old code.
fn new_comments(file: &ChangedFile, code: &ParsedFile) -> Vec<Finding> {
    let [old_text, _] = file.texts();
    let old_lines: HashSet<_> = old_text.lines().map(str::trim).collect();
    let mut findings = Vec::new();
    for comment in &code.comments {
        let Some(found) = suppression(code, comment).filter(|found| found.is_first) else { continue };
        let line = code.source.line_of(comment.start);
        let whole_line = String::from_utf8_lossy(code.source.line(line));
        let on_line = code.within(code.source.line_start(line)..comment.start).first();
        let covered = on_line.or(code.within(comment.end..usize::MAX).first());
        let is_part_of_new_line =
            found.names_a_rule && covered.is_some_and(|token| code.is_unmatched(token.range.start));
        if !is_part_of_new_line && !old_lines.contains(whole_line.trim()) {
            findings.push(Finding::new(&file.path, line, MESSAGE, text::cut(whole_line.trim(), 200)));
        }
    }
    findings
}

//! Moves code that a worker wrote, at any indentation, into the style of a file.

use std::ops::RangeInclusive;

use similar::{Algorithm, DiffTag};

use crate::{Role, Source};

/// Returns the `lines` of `fragment`, joined by `\n` and reindented to start at `indent`, with `unit` for each further
/// level. `original` is the text that they replace.
pub(crate) fn reindent(
    fragment: &Source,
    lines: RangeInclusive<usize>,
    indent: &str,
    unit: &str,
    original: &str,
) -> String {
    let first = *lines.start();
    let last = *lines.end();
    let own_indent = fragment.indent_of(first);
    let own_unit = fragment.indent_unit(first);
    let text = |line: usize| String::from_utf8_lossy(fragment.line(line)).into_owned();
    let shifted = |line: usize| {
        text(line)
            .strip_prefix(own_indent)
            .filter(|rest| !rest.is_empty())
            .map_or(text(line), |rest| format!("{indent}{rest}"))
    };
    let restyled = |line: usize| {
        let whole = text(line);
        let mut rest = whole.strip_prefix(own_indent).unwrap_or(whole.trim_start());
        let mut levels = 0;
        while let Some(deeper) = rest.strip_prefix(own_unit) {
            rest = deeper;
            levels += 1;
        }
        match whole.trim().is_empty() {
            true if own_indent == indent => whole.clone(),
            true => String::new(),
            false => format!("{indent}{}{rest}", unit.repeat(levels)),
        }
    };
    let mut result: Vec<String> = lines.map(restyled).collect();
    // Whitespace inside a string is content. Reindent it only if that restores the original, or in a docstring.
    let roles = fragment.roles(fragment.line_start(first)..fragment.line_end(last));
    for (_, string) in roles.iter().filter(|(role, _)| *role == Role::Text) {
        let inner = string.start_position().row + 2..=string.end_position().row + 1;
        let known = |form: &dyn Fn(usize) -> String| {
            original.contains(&format!("\n{}", inner.clone().map(form).collect::<Vec<_>>().join("\n")))
        };
        let is_docstring = string.parent().is_some_and(|parent| parent.kind() == "expression_statement");
        let form: &dyn Fn(usize) -> String = match () {
            () if known(&text) => &text,
            () if known(&shifted) => &shifted,
            () if is_docstring => &restyled,
            () => &text,
        };
        for line in inner.clone() {
            result[line - first] = form(line);
        }
    }
    result.join("\n")
}

/// Returns `new` with the line endings of `old`: a line that both have keeps its ending, and the others get `newline`.
pub(crate) fn with_line_ends(new: &str, old: &str, newline: &str) -> String {
    let old_lines: Vec<_> = old.split('\n').collect();
    let new_lines: Vec<_> = new.split('\n').collect();
    let bare: Vec<_> = old_lines.iter().map(|line| line.trim_end_matches('\r')).collect();
    let mut ends = vec![newline; new_lines.len()];
    for op in
        similar::capture_diff_slices(Algorithm::Myers, &bare, &new_lines).iter().filter(|op| op.tag() == DiffTag::Equal)
    {
        for (from, to) in op.old_range().zip(op.new_range()).filter(|(from, _)| from + 1 < old_lines.len()) {
            ends[to] = if old_lines[from].ends_with('\r') { "\r\n" } else { "\n" };
        }
    }
    ends.pop();
    new_lines.iter().zip(ends.into_iter().chain([""])).flat_map(|(line, end)| [*line, end]).collect()
}

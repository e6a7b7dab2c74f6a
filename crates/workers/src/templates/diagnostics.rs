//! Repairs that the failure itself points to: the compiler's suggestions, unknown names, typing slips in strings,
//! and syntax errors.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use switchback_events::{Edit, Failure, FailureKind};
use switchback_languages::{Language, NodeKind, Role, descendants};

use super::names::similar;
use super::site::{TemplateSite, fill};

/// Tokens that get left out or doubled.
const PUNCTUATION: &[&str] = &[":", ";", ")", "]", "}", ",", "\"", "'", "(", " {", "):", ");"];

static UNKNOWN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&Language::any_pattern(|language| language.messages.unknown_name)).expect("a valid pattern")
});
static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\w+").expect("a valid pattern"));
static QUOTED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"'([^'\n]{1,60})'|"([^"\n]{1,60})""#).expect("a valid pattern"));

pub(super) fn propose(site: &TemplateSite<'_>) {
    for failure in site.request.failures.iter().take(3) {
        suggestions(site, failure);
        for found in UNKNOWN.captures_iter(&failure.message).take(5) {
            for name in found.iter().skip(1).flatten() {
                unknown_name(site, name.as_str(), failure);
            }
        }
        strings(site, failure);
        let is_syntax = ["SyntaxError", "IndentationError", "TabError", "error: "]
            .iter()
            .any(|start| failure.message.starts_with(start));
        if failure.kind == FailureKind::Unloadable && (is_syntax || site.request.node.kind == NodeKind::Broken) {
            syntax(site, failure);
        }
    }
}

fn suggestions(site: &TemplateSite<'_>, failure: &Failure) {
    let source = site.source;
    let node = site.request.node;
    let is_here = failure.frames.iter().any(|frame| frame.path == source.path && node.lines.contains(&frame.line));
    for (rank, suggestion) in
        failure.suggestions.iter().filter(|suggestion| is_here && suggestion.path == source.path).enumerate()
    {
        let styled = |at: usize, text: &str| text.replace('\n', source.newline_at(source.line_of(at)));
        let edits = suggestion
            .replacements
            .iter()
            .map(|(range, text)| site.edit(range.clone(), styled(range.start, text).as_bytes()));
        site.offer(edits.collect(), 0.1 * rank as f64);
    }
}

fn unknown_name(site: &TemplateSite<'_>, name: &str, failure: &Failure) {
    let source = site.source;
    let node = site.request.node;
    let uses: Vec<_> = source
        .parts(node)
        .filter(|part| part.child_count() == 0 && site.text(*part) == name.as_bytes())
        .take(20)
        .collect();
    let is_near = |other: &str| other != name && strsim::damerau_levenshtein(other, name) <= 1 + name.len() / 4;
    // The definition may be what is misspelled.
    for part in site.all(Role::Label).filter(|label| is_near(&String::from_utf8_lossy(site.text(*label)))).take(3) {
        site.offer(vec![site.edit(part.byte_range(), name.as_bytes())], 1.5);
    }
    let Some(first) = uses.first() else { return };
    let traced =
        failure.frames.iter().filter_map(|frame| site.request.files.source(&frame.path)).take(5).collect::<Vec<_>>();
    let mut known: BTreeSet<&[u8]> = WORD.find_iter(&failure.message).map(|word| word.as_str().as_bytes()).collect();
    for file in traced.iter().map(|name| &**name).chain([source]) {
        known.extend(
            descendants(file.root())
                .filter(|part| part.kind().ends_with("identifier"))
                .map(|part| &file.bytes[part.byte_range()]),
        );
    }
    known.extend(site.idioms.twins.iter().copied().flatten().map(|twin| twin.as_bytes()));
    known.retain(|other| is_near(&String::from_utf8_lossy(other)));
    similar(site, *first, known.iter().copied(), 0.0);
    for other in known.iter().take(5) {
        site.offer(uses.iter().map(|part| site.edit(part.byte_range(), other)).collect::<Vec<Edit>>(), 0.5);
    }

    let listed =
        site.idioms.imports.iter().filter(|(_, names)| names.is_empty() || names.split(' ').any(|part| part == name));
    let mut lines: Vec<_> =
        listed.map(|(idiom, _)| String::from_utf8_lossy(&fill(idiom, name.as_bytes(), b"")).into_owned()).collect();
    let imports = site.request.files.defining(name).into_iter().map(|path| (site.idioms.imports_from)(&path, name));
    lines.extend(imports.filter(|lines| !lines.is_empty()).take(3).flatten());
    for line in lines.iter() {
        site.offer(vec![source.import(node, line)], 0.3);
    }
}

/// Replaces a string with one that is a typo away from it, taken from the failure or from elsewhere in the file.
fn strings(site: &TemplateSite<'_>, failure: &Failure) {
    let file = String::from_utf8_lossy(&site.source.bytes);
    let quoted = QUOTED.captures_iter(&failure.message).take(50).chain(QUOTED.captures_iter(&file).take(500));
    let known: BTreeSet<_> = quoted
        .filter_map(|found| Some(found.get(1).or(found.get(2))?.as_str()))
        .filter(|word| !word.contains('\u{fffd}'))
        .collect();
    for content in site
        .each(Role::Text)
        .flat_map(descendants)
        .filter(|child| child.kind().ends_with("_content") || child.kind() == "string_fragment")
    {
        let Some(own) = str::from_utf8(site.text(content)).ok().filter(|own| (3..=60).contains(&own.len())) else {
            continue;
        };
        for other in known.iter().filter(|other| {
            strsim::damerau_levenshtein(&own.to_lowercase(), &other.to_lowercase()) <= 1 + own.len() / 10
        }) {
            site.replace(content, other.as_bytes(), 2.5);
        }
    }
}

/// Adds or removes one token, or changes the indentation, near a reported syntax error. Few of these edits parse, and
/// those that do not are never run.
fn syntax(site: &TemplateSite<'_>, failure: &Failure) {
    let source = site.source;
    let node = site.request.node;
    let reported = failure.frames.iter().filter(|frame| frame.path == source.path).map(|frame| frame.line);
    let parsed = source.errors().iter().map(|error| source.line_of(error.start));
    let lines: BTreeSet<_> = reported
        .chain(parsed)
        .take(6)
        .flat_map(|line| [line.saturating_sub(1), line, line + 1])
        .filter(|line| node.lines.contains(line))
        .collect();
    for line in lines.into_iter().filter(|line| !source.line(*line).trim_ascii().is_empty()) {
        let start = source.line_start(line);
        let text = source.line(line);
        let indent = source.indent_of(line);
        let unit = source.indent_unit(*node.lines.start());
        let code = text
            .windows(3)
            .position(|pair| matches!(pair, b"  #" | b" //"))
            .map_or(text, |comment| &text[..comment])
            .trim_ascii_end();
        let put = |from: usize, to: usize, new: &str, size: f64| {
            site.offer(vec![site.edit(start + from..start + to, new.as_bytes())], size)
        };
        for at in (indent.len() + 1..=code.len().min(200)).rev() {
            let is_boundary = code.get(at).is_none_or(|next| {
                next.is_ascii() && !(next.is_ascii_alphanumeric() && code[at - 1].is_ascii_alphanumeric())
            });
            let size = 0.5 + 0.02 * (code.len() - at) as f64 + if at == code.len() { 0.0 } else { 0.5 };
            for token in PUNCTUATION.iter().filter(|_| is_boundary) {
                put(at, at, token, size);
            }
            match code[at - 1] {
                b'=' => put(at, at, "=", 0.6),
                byte if byte.is_ascii_punctuation() => put(at - 1, at, "", size + 0.2),
                _ => {}
            }
        }
        for above in (1..line).rev().take(8).map(|above| source.indent_of(above)) {
            put(0, indent.len(), above, 0.8);
            put(0, indent.len(), &format!("{above}{unit}"), 0.9);
        }
    }
}

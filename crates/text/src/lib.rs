//! Decodes, shortens and escapes the text that people and workers read. Start at [`decode`] and [`cut`].
//!
//! Invariant: text that was shortened says so, and no cut goes through a secret.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use switchback_secrets as secrets;

/// A regular expression for a reference to an issue, a pull request or a merge request on GitHub or GitLab. It captures
/// the prefix, such as `#`, and the first digit.
const REFERENCE: &str = r"([#!]|\bGH-|/(?:issues|pull|merge_requests|work_items)/)(\d)";

/// At most about `limit` bytes of `text`: its start and its end, with a mark where the middle was. A secret is kept
/// whole or left out whole, so masking the result hides as much as masking first would.
pub fn cut(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let head = secrets::unbreakable(text, text.floor_char_boundary(limit * 2 / 3)).start;
    let tail = secrets::unbreakable(text, text.floor_char_boundary(text.len() - limit / 3)).end;
    format!("{} [… {} bytes cut …] {}", &text[..head], tail - head, &text[tail..])
}

/// Formats a number with a noun in the singular or the plural: `1 test`, `2 tests`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// All the names, with commas between them.
pub fn list<T: ToString>(names: impl IntoIterator<Item = T>) -> String {
    names.into_iter().map(|name| name.to_string()).collect::<Vec<_>>().join(", ")
}

/// The first few names, and how many more there are.
pub fn list_truncated<T: ToString>(names: impl IntoIterator<Item = T>) -> String {
    let mut names = names.into_iter();
    let shown = list(names.by_ref().take(3));
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// Decodes a file as lossy UTF-8, dropping any byte order mark and converting CRLF to LF.
pub fn decode(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

/// Escapes the control characters in `text`, and masks the values that are known to be private. Test names, messages
/// and code need this, since they may come from anywhere.
pub fn escape_control(text: &str) -> String {
    let obeyed = |c: char| {
        c.is_control() && !matches!(c, '\n' | '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    secrets::mask_known(text)
        .replace("\r\n", "\n")
        .chars()
        .map(|c| if obeyed(c) { c.escape_default().to_string() } else { c.into() })
        .collect()
}

/// Inserts zero-width spaces so that GitHub and GitLab see no mention of a person and no reference to an issue in
/// `text`. It still looks the same.
pub fn without_references(text: &str) -> String {
    static REFERENCES: LazyLock<Regex> = LazyLock::new(|| Regex::new(REFERENCE).expect("a valid pattern"));
    let text = text.replace("@\u{200b}", "@").replace('@', "@\u{200b}");
    REFERENCES.replace_all(&text, "$1\u{200b}$2").into_owned()
}

/// Escapes `text` as one line of Markdown, in which nothing is markup, a mention or a reference to an issue.
pub fn markdown(text: &str) -> String {
    let spelled = |c: char| match c {
        '\n' => " ".to_owned(),
        '<' => "&lt;".into(),
        _ if "\\`*_[]>&|~#!$".contains(c) => format!("\\{c}"),
        _ => c.into(),
    };
    without_references(&escape_control(text)).chars().map(spelled).collect()
}

/// Wraps `text` in a Markdown code block that it cannot break out of, and that closes no issue. GitLab looks for
/// `Closes #1` even in a code block, and a squash merge makes the block part of a commit message.
pub fn fenced(language: &str, text: &str) -> String {
    static CLOSING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!(r"(?i)\b(?:clos|fix|resolv|implement).*{REFERENCE}")).expect("a valid pattern")
    });
    let text = CLOSING.replace_all(text, |found: &regex::Captures<'_>| without_references(&found[0]));
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", escape_control(text.trim_end()))
}

/// The runs of letters, digits and underscores in some code.
pub fn identifiers(code: &[u8]) -> BTreeSet<String> {
    let is_edge = |letter: char| !letter.is_alphanumeric() && letter != '_';
    decode(code).split(is_edge).filter(|word| !word.is_empty()).map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use switchback_secrets as secrets;
    use switchback_secrets::{Sensitivity, mask};

    use super::{cut, fenced, markdown, without_references};

    #[test]
    fn no_cut_leaves_a_piece_of_a_secret_that_masking_misses() {
        secrets::learn("QQ7 QQ8 QQ9", Sensitivity::Private);
        for secret in ["QQ7 QQ8 QQ9", "password = 'QQQQQQQQ'", "\nMY_TOKEN=QQQQQQQQ\n", "pg://me:QQQQQQQQ@db"] {
            let text = format!("{0} {secret} {0} {secret} {0}", "é.".repeat(10));
            for limit in 0..text.len() {
                assert!(!mask(&cut(&text, limit)).contains('Q'), "{}", cut(&text, limit));
            }
        }
    }

    #[test]
    fn text_for_a_forge_mentions_nobody_and_closes_nothing() {
        let text = "Fixes #1, fixes a/b#2, closes GH-3 and https://host/a/b/-/issues/4, see !5";
        for written in [without_references(text), markdown(text), fenced("diff", text)] {
            for reference in ["#1", "#2", "GH-3", "issues/4", "!5"] {
                assert!(!written.contains(reference), "{written}");
            }
        }
        assert_eq!(without_references(&without_references("@all")), "@\u{200b}all");
        assert_eq!(fenced("css", "@media { color: #123 }"), "```css\n@media { color: #123 }\n```");
    }
}

//! Text for people and workers. What is shortened says so.

/// At most about `limit` bytes of `text`: its start and its end, with a mark where the middle was.
pub fn cut(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let boundary = |at: usize| (0..=at).rev().find(|&at| text.is_char_boundary(at)).unwrap_or(0);
    let (head, tail) = (boundary(limit * 2 / 3), boundary(text.len() - limit / 3));
    format!("{} [… {} bytes cut …] {}", &text[..head], tail - head, &text[tail..])
}

/// `1 test`, `2 tests`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first few names, and how many more there are.
pub fn some<T: ToString>(names: impl IntoIterator<Item = T>) -> String {
    let mut names = names.into_iter();
    let shown = names.by_ref().take(3).map(|name| name.to_string()).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// A file as text with plain line ends.
pub fn of(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

/// Test names, messages and code come from anywhere, so their control characters are spelled out.
pub fn harmless(text: &str) -> String {
    let obeyed = |c: char| {
        c.is_control() && !matches!(c, '\n' | '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.replace("\r\n", "\n")
        .chars()
        .map(|c| if obeyed(c) { c.escape_default().to_string() } else { c.into() })
        .collect()
}

/// One line of Markdown in which nothing is markup, a link or a mention.
pub fn markdown(text: &str) -> String {
    let spelled = |c: char| match c {
        '@' => "@\u{200b}".to_owned(),
        '\n' => " ".into(),
        '<' => "&lt;".into(),
        _ if "\\`*_[]>&|~#!$".contains(c) => format!("\\{c}"),
        _ => c.into(),
    };
    harmless(text).chars().map(spelled).collect()
}

/// A block of Markdown that `text` cannot end.
pub fn fenced(language: &str, text: &str) -> String {
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", harmless(text.trim_end()))
}

/// The gates that were left out for one reason share a line.
pub fn by_reason(unchecked: &[String]) -> Vec<String> {
    let mut lines = Vec::<(String, &str)>::new();
    for (gate, why) in unchecked.iter().filter_map(|it| it.split_once(": ")) {
        match lines.iter_mut().find(|it| it.1 == why) {
            Some((gates, _)) => gates.extend([", ", gate]),
            None => lines.push((gate.into(), why)),
        }
    }
    lines.into_iter().map(|(gates, why)| format!("{gates}: {why}")).collect()
}

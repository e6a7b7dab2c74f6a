//! Extracts the explicit clues from an issue, a stack trace or a log: names, paths and frames.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use switchback_events::RepoPathBuf;
use switchback_languages::Language;

pub(super) struct Clues {
    pub(super) title: String,
    /// The text without colour codes, HTML comments, images and timestamps.
    pub(super) text: String,
    /// The text's prose, without code snippets and program output.
    pub(super) prose: String,
    /// Dotted names, each with a weight for how likely it is to be code and to matter.
    pub(super) names: BTreeMap<String, f64>,
    pub(super) places: Vec<MentionedPlace>,
}

pub(super) struct MentionedPlace {
    pub(super) path: RepoPathBuf,
    pub(super) line: Option<usize>,
    pub(super) function: Option<String>,
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

impl Clues {
    pub(super) fn of(text: &str) -> Self {
        static NOISE: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"(?s)\x1b\[[0-9;]*m|<!--.*?-->|!\[[^\]\n]*\]\([^)\n]*\)|[0-9-]{10}T[0-9:.]+Z "));
        let text = NOISE.replace_all(text, "").into_owned();
        let title = text.lines().find(|line| !line.trim().is_empty()).unwrap_or_default().chars().take(300).collect();
        let prose = lines(&text).filter(|(line, is_code)| !is_code && line.split_whitespace().count() > 3);
        let prose = prose.flat_map(|(line, _)| [line, "\n"]).collect();
        Self { prose, names: names(&text), places: places(&text), title, text }
    }
}

/// Returns each line of `text`, with whether it is code or output rather than prose.
fn lines(text: &str) -> impl Iterator<Item = (&str, bool)> {
    text.trim_start().lines().scan(false, |is_fenced, line| {
        *is_fenced ^= line.trim_start().starts_with("```");
        Some((line, *is_fenced || line.starts_with(['\t', '>']) || line.starts_with("  ")))
    })
}

fn names(text: &str) -> BTreeMap<String, f64> {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"[A-Za-z_][A-Za-z0-9_]*(?:(?:\.|::|#)[A-Za-z_][A-Za-z0-9_]*)*"));
    let mut sums = BTreeMap::<String, f64>::new();
    for (number, (line, is_code)) in lines(text).enumerate() {
        for found in NAME.find_iter(line).filter(|found| (2..200).contains(&found.len())) {
            let name = found.as_str();
            let before = &line[..found.start()];
            let after = &line[found.end()..];
            let is_shaped = name.contains(['_', '.', ':'])
                || name[1..].contains(char::is_uppercase) && name.contains(char::is_lowercase);
            let is_marked = after.starts_with(['(', '`']) || before.ends_with(['`', '.']);
            let is_proper = name.starts_with(char::is_uppercase) && before.trim_end().ends_with(char::is_alphanumeric);
            let sure = if is_shaped || is_marked {
                1.0
            } else if is_proper {
                0.5
            } else {
                0.15
            };
            // A name that a person writes in prose matters more than one that a snippet happens to contain.
            let weight = if number == 0 {
                3.0
            } else if is_code {
                0.4
            } else {
                1.0
            };
            *sums.entry(name.replace("::", ".").replace('#', ".")).or_default() += sure * weight;
        }
    }
    for sum in sums.values_mut() {
        *sum /= *sum + 1.5;
    }
    sums
}

/// Finds the file locations that `text` mentions. Stack frames come innermost first.
fn places(text: &str) -> Vec<MentionedPlace> {
    static PLACE: LazyLock<Regex> = LazyLock::new(|| {
        let mut extensions: Vec<_> = Language::extensions().collect();
        extensions.sort_by_key(|extension| std::cmp::Reverse(extension.len()));
        let function = r"(?:at (?:async |new )?([A-Za-z0-9_$.<>/]+) ?\()?";
        let path = format!(r"([A-Za-z0-9_@./\\-]+\.(?:{}))(?-u:\b)", extensions.join("|"));
        let line = r#"(?:(?:"?, line |:\[?|\(|#L)([0-9]{1,7}))?(?:[,:]? in ([A-Za-z0-9_.]+))?"#;
        pattern(&[function, &path, line].concat())
    });
    let place = |found: regex::Captures<'_>| {
        let function = found.get(4).or(found.get(1)).map(|name| name.as_str());
        let path = RepoPathBuf::from(found[2].replace('\\', "/"));
        let in_package = Language::of(&path)
            .zip(function)
            .and_then(|(language, function)| (language.messages.frame_path)(function, &path));
        let path = in_package.unwrap_or(path);
        let function = function.and_then(|function| function.rsplit('.').next()).map(str::to_owned);
        MentionedPlace { path, line: found.get(3).and_then(|line| line.as_str().parse().ok()), function }
    };
    let mut places: Vec<_> = PLACE.captures_iter(text).take(2000).map(place).collect();
    let is_outermost_first = |place: &&MentionedPlace| {
        Language::of(&place.path).is_some_and(|language| language.messages.traces_start_outside)
    };
    if places.iter().filter(is_outermost_first).count() * 2 > places.len() {
        places.reverse();
    }
    places
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzzed_issues_and_traces_give_names_with_weights_below_one() {
        let samples = [
            "`Cart.total` is wrong\n<!-- x -->\n```\nFile \"a/b.py\", line 3, in total\nValueError: no\n```\n",
            "2026-01-01T00:00:00.1Z Exception\n\tat a.b.C.run(C.java:7)\n    at async f (src\\x.mjs:1:2)\nsrc/lib.rs#L3",
        ];
        switchback_fuzz::fuzz(&samples, 2000, |text| {
            let clues = Clues::of(&crate::rank::shorten::shorten_issue(text).0);
            assert!(
                clues.names.values().all(|value| (0.0..1.0).contains(value))
                    && clues.places.iter().all(|place| !place.path.is_empty())
            );
        });
    }
}

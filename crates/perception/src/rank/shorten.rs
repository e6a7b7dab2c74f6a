//! Shortens a long log, whose noise would drown out the few lines that matter.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::Skipped;

/// The maximum size of the shortened text, in bytes. The first `HEAD` bytes are always kept.
const LONGEST: usize = 64 << 10;
const HEAD: usize = 2 << 10;
const LONGEST_LINE: usize = 1000;

/// Returns `text` if it is short. Otherwise returns its start and the lines around its last errors, with a note on how
/// much was left out.
pub fn shorten_issue(text: &str) -> (Cow<'_, str>, Option<Skipped>) {
    static ALARM: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)error\b|exception\b|\bfail(?:ed|ure)?\b|panic|traceback|\bnot ok\b")
            .expect("a valid pattern")
    });
    if text.len() <= LONGEST {
        return (text.into(), None);
    }
    let lines: Vec<_> = text.lines().map(|line| &line[..line.floor_char_boundary(LONGEST_LINE)]).collect();
    let mut room = HEAD;
    let fits = |at: &usize| room.checked_sub(lines[*at].len() + 1).map(|left| room = left).is_some();
    let mut kept: BTreeSet<_> = (0..lines.len()).take_while(fits).collect();
    let alarms: Vec<_> =
        (0..lines.len()).rev().filter(|index| ALARM.is_match(lines[*index])).take(LONGEST / 100).collect();
    let around = alarms.iter().flat_map(|at| at.saturating_sub(20)..lines.len().min(at + 20));
    let rest = (0..lines.len()).filter(|_| alarms.is_empty());
    let mut length = 0;
    for at in around.chain(rest) {
        length += if kept.insert(at) { lines[at].len() + 1 } else { 0 };
        if length > LONGEST - HEAD {
            break;
        }
    }
    let shortened = kept.iter().map(|index| lines[*index]).collect::<Vec<_>>().join("\n");
    let reason = format!(
        "too long, so {} of its {} bytes were read: its start, and what is near an error",
        shortened.len(),
        text.len()
    );
    (shortened.into(), Some(Skipped { path: "(the issue)".into(), reason }))
}

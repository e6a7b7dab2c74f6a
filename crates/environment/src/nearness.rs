//! How close the value that a test got is to the one that it expected.

use std::sync::LazyLock;

use regex::Regex;
use switchback_events::Failure;

/// Patterns that capture the actual and expected values in each runner's failure messages.
const FORMS: &[&str] = &[
    r"assert (.+?) == (.+)",
    r"left: (.+)\s+right: (.+)",
    r"(?i)expected: (.+)\s+received: (.+)",
    r"expected: ?<(.*)> but was: ?<(.*)>",
    r"(?i)(?:got:?|=) (.+?)[,;]? want:? (.+)",
    r"(?m)^(?:\w*Error: )?(.+?) !==? (.+)",
];

/// Scores a failure from 0, for an error or a hang, up towards 1 as the actual value nears the expected one.
pub(crate) fn nearness(failure: &Failure) -> f64 {
    static PATTERNS: LazyLock<Vec<Regex>> =
        LazyLock::new(|| FORMS.iter().map(|pattern| Regex::new(pattern).expect("a valid pattern")).collect());
    let Some(found) = PATTERNS.iter().find_map(|pattern| pattern.captures(&failure.message)) else { return 0.0 };
    let [one, other] = [1, 2].map(|group| found[group].trim().chars().take(200).collect::<String>());
    let likeness = match [&one, &other].map(|value| value.parse::<f64>().ok().filter(|number| number.is_finite())) {
        [Some(a), Some(b)] => 1.0 - (a / 2.0 - b / 2.0).abs() / (a.abs() / 2.0 + b.abs() / 2.0 + 1.0),
        _ => strsim::normalized_levenshtein(&one, &other),
    };
    // A wrong value is nearer than no value.
    0.2 + 0.8 * likeness
}

#[cfg(test)]
mod tests {
    use switchback_events::FailureKind;

    use super::*;

    #[test]
    fn a_nearer_value_scores_higher_in_each_runners_words() {
        let of = |message: &str| nearness(&Failure::new(FailureKind::Failed, message));
        for form in [
            "assert @ == 50",
            "assertion `left == right` failed\n  left: @\n right: 50",
            "Expected: 50\nReceived: @",
            "expected: <50> but was: <@>",
            "add(2, 3) = @, want 50",
            "AssertionError: @ != 50",
        ] {
            let [near, far] = ["49", "3"].map(|value| of(&form.replace('@', value)));
            assert!(near > far && far > of("KeyError: 'a'"), "{form}");
        }
        assert!(of("assert [1, 2, 4] == [1, 2, 3]") > of("assert [] == [1, 2, 3]"));
    }
}

//! The set of values that are known to be private, and the search for them, whole or in part, in a text.
//!
//! The set is global to the process, like its environment: a value that one workspace has learned is masked in all.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use parking_lot::RwLock;
use regex::Regex;

use super::is_secret;

/// The minimum length of a value, or of a piece of one, that is searched for.
const SHORTEST: usize = 4;
/// A piece of a credential that is at least this long is masked wherever it appears.
const TELLING_PIECE: usize = 8;
/// Placeholder values, which people write where no real secret is needed.
const PLACEHOLDERS: &[&str] =
    &["changeme", "default", "disabled", "enabled", "example", "password", "required", "secret", "testing"];

/// How much harm a value would do if it got out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sensitivity {
    /// A private value, such as a host name. It is masked where it appears whole, or is visibly truncated.
    Private,
    /// A password or a key. Its pieces and its usual encodings are masked too.
    Credential,
    /// A credential that the project keeps out of git. A patch may not add it to the repository.
    IgnoredCredential,
}

#[derive(Default)]
struct KnownValues {
    values: Vec<(String, Sensitivity)>,
    /// An index from each sequence of [`SHORTEST`] bytes to its occurrences, as `(index of the value, offset in it)`.
    runs: HashMap<[u8; SHORTEST], Vec<(usize, usize)>>,
}

static KNOWN: LazyLock<RwLock<KnownValues>> = LazyLock::new(|| {
    let mut known = KnownValues::default();
    for (name, value) in std::env::vars_os() {
        let name = name.to_string_lossy();
        let value = value.to_string_lossy();
        if value.len() >= 8
            && is_secret(&name, &value)
            && let Some(sensitivity) = sensitivity(&name, &value)
        {
            known.learn(&value, sensitivity);
        }
    }
    RwLock::new(known)
});

/// Registers `value`, so that it is masked from now on.
pub fn learn(value: &str, sensitivity: Sensitivity) {
    KNOWN.write().learn(value, sensitivity);
}

/// Returns the ranges of `text` that hold known values, or pieces of them.
pub(super) fn find(text: &str) -> Vec<Range<usize>> {
    KNOWN.read().find(text)
}

/// Returns the ranges of `text` that hold a whole [`Sensitivity::IgnoredCredential`].
pub(super) fn find_ignored_credentials(text: &str) -> Vec<Range<usize>> {
    let known = KNOWN.read();
    let ignored = known.values.iter().filter(|(_, sensitivity)| *sensitivity == Sensitivity::IgnoredCredential);
    ignored.flat_map(|(value, _)| text.match_indices(value)).map(|(at, value)| at..at + value.len()).collect()
}

/// Whether the value of a local setting is a credential or merely private, by its name and by how it looks.
///
/// `None` for a setting such as `true`, `8080` or `localhost`, whose masking would only make code unreadable.
pub fn sensitivity(name: &str, value: &str) -> Option<Sensitivity> {
    static COMMONPLACE: LazyLock<Regex> = LazyLock::new(|| {
        let local_address = r"(\w[\w+]*://)?(\w+@)?(localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\])(:\d+)?[/a-z_0-9]{0,16}";
        let path = r"(\w+://)?[.~]{0,2}/[\w./ -]*";
        let variable = r"\$\{[^}]*\}|\$[A-Z_]+";
        Regex::new(&format!("^({local_address}|{path}|{variable})$")).expect("a valid pattern")
    });
    static WORD_OR_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^([A-Z]?[a-z]{1,12}|[A-Z]{1,8}|-?\d{1,8}([._]\d{1,3})*[A-Za-z]{0,3})$").expect("a valid pattern")
    });
    let has_credential_name = names_a_credential(name);
    let is_random = random_runs(value).next().is_some();
    if value.len() < SHORTEST || PLACEHOLDERS.contains(&value.to_ascii_lowercase().as_str()) {
        None
    } else if WORD_OR_NUMBER.is_match(value) {
        // A plain word is masked only as a password, and only if it is too long to be in much code by chance.
        (has_credential_name && value.len() >= 6).then_some(Sensitivity::Private)
    } else if COMMONPLACE.is_match(value) && !(has_credential_name && is_random) {
        None
    } else if is_random || is_secret("", value) || has_credential_name && !is_words(value) {
        Some(Sensitivity::Credential)
    } else {
        (has_credential_name || value.len() >= 6).then_some(Sensitivity::Private)
    }
}

/// Whether `name` is the name of a credential, judging by its last word. `DB_PASS` and `accessKey` are; `AUTH_MODE` and
/// `MAX_TOKENS` are not.
pub fn names_a_credential(name: &str) -> bool {
    static LAST_WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"([A-Z]+|[A-Z]?[a-z]+)[^A-Za-z]*$").expect("a valid pattern"));
    let Some(found) = LAST_WORD.captures(name) else { return false };
    let word = found[1].to_ascii_uppercase();
    ["PIN", "PW", "PWD", "SALT"].contains(&word.as_str()) || is_secret(&word, "") && word != "TOKENS"
}

/// Whether `text` could just as well be part of an identifier or a sentence.
fn is_words(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_lowercase() || "_-./: ".contains(c))
}

/// Returns the long runs of letters and digits in `value` that look machine-generated.
fn random_runs(value: &str) -> impl Iterator<Item = &str> {
    let is_random = |run: &&str| {
        let changes = run.as_bytes().windows(2).filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit());
        run.len() >= 12 && changes.count() >= 3
    };
    value.split(|c: char| !c.is_ascii_alphanumeric()).filter(is_random)
}

impl KnownValues {
    fn learn(&mut self, value: &str, sensitivity: Sensitivity) {
        // Most of a URL also appears in other URLs, so only its password and its random parts get the full sensitivity.
        if let Some((_, rest)) = value.split_once("://") {
            self.add(value, Sensitivity::Private);
            let password = rest.rsplit_once('@').and_then(|(login, _)| Some(login.split_once(':')?.1));
            for part in password.into_iter().filter(|password| !is_words(password)).chain(random_runs(rest)) {
                self.learn(part, sensitivity);
            }
            return;
        }
        self.add(value, sensitivity);
        let quoted = serde_json::Value::from(value).to_string();
        self.add(&quoted[1..quoted.len() - 1], sensitivity);
        if sensitivity == Sensitivity::Private || value.len() < TELLING_PIECE {
            return;
        }
        let escape = |byte: u8| {
            if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
                char::from(byte).to_string()
            } else {
                format!("%{byte:02X}")
            }
        };
        self.add(&value.bytes().map(escape).collect::<String>(), sensitivity);
        // In a header such as `Authorization: Basic`, the value may start at any of the three offsets in a base64
        // group.
        for skipped in 0..3 {
            self.add(&STANDARD_NO_PAD.encode(&value.as_bytes()[skipped..]), Sensitivity::Credential);
        }
    }

    fn add(&mut self, value: &str, sensitivity: Sensitivity) {
        let Some(start) = value.as_bytes().first_chunk() else { return };
        let mut alike = self.runs.get(start).into_iter().flatten();
        if let Some(&(index, _)) = alike.find(|(index, _)| self.values[*index].0 == value) {
            self.values[index].1 = self.values[index].1.max(sensitivity);
            return;
        }
        for (offset, run) in value.as_bytes().array_windows().enumerate() {
            self.runs.entry(*run).or_default().push((self.values.len(), offset));
        }
        self.values.push((value.to_owned(), sensitivity));
    }

    fn find(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        if self.values.is_empty() {
            return found;
        }
        let bytes = text.as_bytes();
        for (at, run) in bytes.array_windows().enumerate() {
            for &(index, offset) in self.runs.get(run).into_iter().flatten() {
                let (value, sensitivity) = &self.values[index];
                let began_earlier = at > 0 && offset > 0 && bytes[at - 1] == value.as_bytes()[offset - 1];
                if began_earlier {
                    continue;
                }
                let pairs = bytes[at..].iter().zip(&value.as_bytes()[offset..]);
                let length = pairs.take_while(|(ours, theirs)| ours == theirs).count();
                let range = text.ceil_char_boundary(at)..text.floor_char_boundary(at + length);
                if range.len() >= SHORTEST && reveals_value(text, range.clone(), value, *sensitivity) {
                    found.push(range);
                }
            }
        }
        found
    }
}

/// Whether the part of `value` that `text` has at `range` is there because of that value, and not by chance.
fn reveals_value(text: &str, range: Range<usize>, value: &str, sensitivity: Sensitivity) -> bool {
    let before = &text[..range.start];
    let after = &text[range.end..];
    let piece = &text[range];
    if piece == value {
        let is_in_a_word = before.ends_with(char::is_alphanumeric) || after.starts_with(char::is_alphanumeric);
        return !(is_in_a_word && is_words(value) && value.len() < 12);
    }
    // Test runners shorten long values: pytest to `abc...xyz`, and unittest to `abc[12 chars]xyz`.
    let starts_a_count = after.strip_prefix('[').is_some_and(|rest| rest.starts_with(char::is_numeric));
    let is_cut_after = starts_a_count || ["...", "…", "[…"].iter().any(|mark| after.starts_with(mark));
    let is_cut_before = ["...", "…", " chars]"].iter().any(|mark| before.ends_with(mark));
    is_cut_after && value.starts_with(piece)
        || is_cut_before && value.ends_with(piece)
        || sensitivity > Sensitivity::Private && piece.len() >= TELLING_PIECE && !is_words(piece)
}

#[cfg(test)]
mod tests {
    use super::{KnownValues, Sensitivity, sensitivity};
    use crate::merged;

    #[test]
    fn settings_are_sorted_by_the_harm_that_they_would_do() {
        for (name, value, expected) in [
            ("DEBUG", "true", None),
            ("PORT", "8080", None),
            ("APP_ENV", "development", None),
            ("AUTH_MODE", "session", None),
            ("MAX_TOKENS", "100000", None),
            ("DB_PASSWORD", "password", None),
            ("REDIS_URL", "redis://localhost:6379/0", None),
            ("KEY_FILE", "./certs/dev.pem", None),
            ("DB_HOST", "db.corp.example", Some(Sensitivity::Private)),
            ("DB_PASS", "swordfish", Some(Sensitivity::Private)),
            ("DB_PASS", "Tr0ub4dor", Some(Sensitivity::Credential)),
            ("accessKey", "Tr0ub4dor", Some(Sensitivity::Credential)),
            ("ACCOUNT", "a81f03c7d2e94b6", Some(Sensitivity::Credential)),
            ("DATABASE_URL", "postgres://me:Pw12@localhost/app", Some(Sensitivity::Credential)),
        ] {
            assert_eq!(sensitivity(name, value), expected, "{name}={value}");
        }
    }

    #[test]
    fn a_value_is_found_whole_shortened_and_encoded_but_not_by_chance() {
        let mut known = KnownValues::default();
        known.learn("Zx81f03c7-battery/9é", Sensitivity::Credential);
        known.learn("swordfish", Sensitivity::Private);
        known.learn("postgres://me:Pw12ab@localhost:5432/app", Sensitivity::Credential);
        for (text, expected) in [
            ("is Zx81f03c7-battery/9é.", &["Zx81f03c7-battery/9é"][..]),
            ("'Token Zx81f...ry/9é'", &["Zx81f", "ry/9é"]),
            ("'Zx81[9 chars]y/9é'", &["Zx81", "y/9é"]),
            ("- Bearer Zx81f03c7\n", &["Zx81f03c7"]),
            ("Basic Wng4MWYwM2M3LWJhdHRlcnkvOcOp", &["Wng4MWYwM2M3LWJhdHRlcnkvOcOp"]),
            ("login('swordfish') with Pw12ab", &["swordfish", "Pw12ab"]),
            ("swordfishes, a spare-battery, postgres://localhost:5432/app", &[]),
        ] {
            let found: Vec<_> = merged(known.find(text)).into_iter().map(|range| &text[range]).collect();
            assert_eq!(found, expected, "{text}");
        }
    }
}

//! Tells secrets by their names and shapes, keeps them out of text that goes to a worker, and finds them in a patch.
//! Start at [`mask`].
//!
//! Invariant: a value that was given to [`learn`] stays masked for the life of the process.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod known;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

pub use self::known::{Sensitivity, learn, names_a_credential, sensitivity};

/// A variable's name marks a secret if one of its words is, or ends in, one of these.
const ENDINGS: &[&str] = &[
    "APIKEY",
    "CREDENTIAL",
    "CREDENTIALS",
    "PASSPHRASE",
    "PASSWD",
    "PASSWORD",
    "SECRET",
    "SECRETS",
    "TOKEN",
    "TOKENS",
];
/// Words that also mark a secret, but are too short to look for inside a longer word.
const WORDS: &[&str] = &["AUTH", "COOKIE", "DSN", "JWT", "KEY", "KEYS", "PASS", "PAT", "WEBHOOK"];
/// The prefixes of well-known services' keys, which identify a secret that has a harmless name.
const PREFIXES: &[&str] = &[
    "sk-",
    "sk_live_",
    "ghp_",
    "gho_",
    "ghs_",
    "ghu_",
    "ghr_",
    "rk_live_",
    "pypi-AgE",
    "github_pat_",
    "glpat-",
    "xoxb-",
    "xoxp-",
    "AKIA",
    "AIza",
    "eyJ",
    "-----BEGIN",
];

const WITHHELD: &str = "[withheld]";

/// Whether an environment variable holds a secret.
pub fn is_secret(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let secret_word = |word: &str| WORDS.contains(&word) || ENDINGS.iter().any(|ending| word.ends_with(ending));
    let login = value.split_once("://").and_then(|(_, rest)| rest.split('/').next()?.rsplit_once('@'));
    // `GIT_CONFIG_KEY_n` is exempt, since git refuses to run when one of its numbered settings is missing.
    name.split(['_', '-', '.']).any(secret_word) && !name.starts_with("GIT_CONFIG_KEY_")
        || login.is_some_and(|(login, _)| login.contains(':'))
        || value.len() >= 20 && PREFIXES.iter().any(|prefix| value.starts_with(prefix))
}

/// Replaces each secret in `text` with a placeholder. The same secret always gets the same placeholder.
pub fn mask(text: &str) -> String {
    replace(text, find(text), placeholder)
}

/// Like [`mask`], but blank lines follow a secret of several lines, so that each other line keeps its number.
pub fn mask_keeping_lines(text: &str) -> String {
    replace(text, find(text), |secret| placeholder(secret) + &"\n".repeat(secret.matches('\n').count()))
}

/// Like `mask`, but only for the values that are known to be private. Text that merely looks like a secret is kept.
pub fn mask_known(text: &str) -> String {
    replace(text, merged(known::find(text)), placeholder)
}

/// Applies [`mask_known`] to each string in a JSON result, except in the fields named in `exact`.
pub fn mask_known_in(result: &mut Value, exact: &[&str]) {
    match result {
        Value::String(text) => *text = mask_known(text),
        Value::Array(items) => {
            for item in items.iter_mut() {
                mask_known_in(item, exact);
            }
        }
        Value::Object(fields) => {
            for (_, field) in fields.iter_mut().filter(|(name, _)| !exact.contains(&name.as_str())) {
                mask_known_in(field, exact);
            }
        }
        _ => {}
    }
}

/// Replaces the [`leaks`] and the known values in `text` with a fixed mark. Unlike the placeholders of `mask`, it is
/// the same on every machine.
pub fn withhold(text: &str) -> String {
    let leaks = leaks(text).into_iter().map(|(range, _)| range);
    replace(text, merged(leaks.chain(known::find(text)).collect()), |_| WITHHELD.into())
}

/// Like `withhold`, but only for the values that are known to be private.
pub fn withhold_known(text: &str) -> String {
    replace(text, merged(known::find(text)), |_| WITHHELD.into())
}

/// Returns the range of `text` around `at` that must not be split, or [`mask`] would miss the secret in it. The range
/// is empty if there is no secret there.
pub fn unbreakable(text: &str, at: usize) -> Range<usize> {
    // More than the longest private key.
    const REACH: usize = 8 << 10;
    let start = text.floor_char_boundary(at.saturating_sub(REACH));
    let near = &text[start..text.floor_char_boundary(at + REACH)];
    let by_shape = find_by_shape(near).map(|found| found.with_context);
    let stretches = merged(by_shape.chain(known::find(near)).collect());
    let mut stretches = stretches.into_iter().map(|range| start + range.start..start + range.end);
    stretches.find(|range| range.start < at && at < range.end).unwrap_or(at..at)
}

/// Finds the secrets that are worth stopping a patch for. The flag is true for a certain one: it has the exact form of
/// a key, or is a credential that the project keeps out of git. This finds less than [`mask`] hides, since tests and
/// examples are full of made-up passwords.
pub fn leaks(text: &str) -> Vec<(Range<usize>, bool)> {
    let leak = |range: Range<usize>| {
        let value = &text[range.clone()];
        let has = |class: fn(char) -> bool| value.contains(class);
        let is_varied = BTreeSet::from_iter(value.chars()).len() >= 8 && has(char::is_alphabetic);
        let is_random = is_varied && (has(char::is_numeric) || has(char::is_uppercase) && has(char::is_lowercase));
        let is_token = PREFIXES.iter().any(|prefix| value.starts_with(prefix)) && value.len() >= 20;
        let is_key = match text[..range.start].ends_with("PRIVATE KEY-----") {
            true => value.split(|c: char| !c.is_alphanumeric() && !"+/".contains(c)).any(|part| part.len() >= 16),
            // Any JSON object starts with `eyJ` in base64, but only a JWT has three parts.
            false if value.starts_with("eyJ") => return (value.matches('.').count() == 2).then_some((range, false)),
            false => is_token && (is_random || value.starts_with("AKIA") && is_varied),
        };
        let is_password =
            is_random && has(char::is_numeric) && value.len() >= 10 && !value.contains(['$', '{', '<', '(']);
        (is_key || is_password).then_some((range, is_key))
    };
    let ignored = known::find_ignored_credentials(text);
    let ranges = merged(find_by_shape(text).map(|found| found.secret).chain(ignored.clone()).collect());
    let is_ignored = |range: &Range<usize>| ignored.iter().any(|credential| range.contains(&credential.start));
    ranges.into_iter().filter_map(|range| if is_ignored(&range) { Some((range, true)) } else { leak(range) }).collect()
}

fn replace(text: &str, ranges: impl IntoIterator<Item = Range<usize>>, with: impl Fn(&str) -> String) -> String {
    let mut masked = String::new();
    let mut done = 0;
    for range in ranges {
        masked.extend([&text[done..range.start], &with(&text[range.clone()])]);
        done = range.end;
    }
    masked + &text[done..]
}

/// Puts the secrets of `original` back in a reply to its masked form.
pub fn unmask(reply: &str, original: &str) -> String {
    let secrets = find(original).into_iter().map(|range| &original[range]);
    secrets.fold(reply.to_owned(), |reply, secret| reply.replace(&placeholder(secret), secret))
}

fn placeholder(secret: &str) -> String {
    // The salt keeps a reader from checking a guess against the hash, and stays the same from one run to the next.
    static SALT: LazyLock<String> =
        LazyLock::new(|| format!("{:?}", std::env::current_exe().and_then(|program| program.metadata()?.modified())));
    let hash = blake3::hash(format!("{}\0{secret}", *SALT).as_bytes());
    format!("MASKED_{}", &hash.to_hex()[..5])
}

/// Returns the ranges of `text` that look like a secret, or hold a value that is known to be private.
fn find(text: &str) -> Vec<Range<usize>> {
    let all = find_by_shape(text).map(|found| found.secret).chain(known::find(text));
    merged(all.filter(|range| !text[range.clone()].starts_with("MASKED_")).collect())
}

/// A piece of text that looks like a secret.
struct SecretMatch {
    secret: Range<usize>,
    /// The secret together with the context that identifies it, such as the name that it is assigned to.
    with_context: Range<usize>,
}

fn find_by_shape(text: &str) -> impl Iterator<Item = SecretMatch> {
    static SHAPES: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let keys = format!(r"(?-u:\b)((?:{})[A-Za-z0-9_.-]{{16,}})", PREFIXES[..PREFIXES.len() - 1].join("|"));
        let blocks = r"-----BEGIN [A-Z ]*PRIVATE KEY-----((?s:.+?))(?:-----END|\z)";
        let setting =
            r#"([A-Za-z_][A-Za-z0-9_-]*)["'\]]*(?: ?: ?[A-Za-z&]+ )? *(?::=|=>|==?|:) *(["']?)([^ \t\r\n"'`]{6,})"#;
        [&format!(r"{keys}|{blocks}|://[^/ \n:@]+:([^/ \n@]+)@"), setting]
            .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
    });
    let shaped = SHAPES[0].captures_iter(text).filter_map(|found| {
        Some(SecretMatch {
            secret: found.iter().skip(1).flatten().next()?.range(),
            with_context: found.get_match().range(),
        })
    });
    // Code is full of harmless keys and tokens, so for those names the value also has to look generated.
    let is_set = move |found: &regex::Captures<'_>| {
        let name = found[1].to_ascii_uppercase();
        let value = &found[3];
        let is_mixed = value.contains(|c: char| c.is_ascii_digit()) && value.contains(char::is_alphabetic);
        let is_literal = !found[2].is_empty() || is_mixed && !value.contains(['(', '[', '.', ',']);
        let is_sure = ["PASSWORD", "PASSWD", "PASSPHRASE", "SECRET", "SECRETKEY", "APIKEY"]
            .iter()
            .any(|ending| name.replace(['_', '-'], "").ends_with(ending));
        let line = text[..found.get_match().start()].trim_end_matches("export ");
        let is_variable = (line.is_empty() || line.ends_with('\n')) && found[0].starts_with(&format!("{name}="));
        let is_made_up = is_variable || is_literal && is_mixed && value.len() >= 16;
        !value.contains(['$', '{']) && (is_literal && is_sure || is_made_up && is_secret(&name, ""))
    };
    let set = SHAPES[1].captures_iter(text).filter(is_set).filter_map(|found| {
        // Include the line break before the name, since starting a line is part of the evidence.
        let before = text[..found.get_match().start()].trim_end_matches("export ");
        let start = before.strip_suffix('\n').unwrap_or(before).len();
        Some(SecretMatch { secret: found.get(3)?.range(), with_context: start..found.get_match().end() })
    });
    shaped.chain(set)
}

/// Sorts ranges, and joins those that overlap.
fn merged(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.sort_by_key(|range| range.start);
    let mut joined: Vec<Range<usize>> = Vec::new();
    for range in ranges {
        match joined.last_mut() {
            Some(last) if range.start < last.end => last.end = last.end.max(range.end),
            _ => joined.push(range),
        }
    }
    joined
}

#[cfg(test)]
mod tests {
    use super::{is_secret, mask, unmask};

    #[test]
    fn secrets_are_told_from_their_harmless_twins() {
        for (name, value) in [
            ("OPENAI_API_KEY", "x"),
            ("PGPASSWORD", "x"),
            ("npm_config_authtoken", "x"),
            ("DATABASE_URL", "postgres://me:pw@db/app"),
            ("MY_THING", "ghp_0123456789012345678901234567"),
        ] {
            assert!(is_secret(name, value), "{name}");
        }
        for (name, value) in [
            ("PATH", "/bin"),
            ("KEYBOARD", "us"),
            ("TOKENIZERS_PARALLELISM", "false"),
            ("GIT_AUTHOR_NAME", "me"),
            ("DATABASE_URL", "postgres://me@db:5432/app"),
        ] {
            assert!(!is_secret(name, value), "{name}");
        }
    }

    #[test]
    fn secrets_are_masked_and_come_back_and_code_is_left_alone() {
        for (before, secret, after) in [
            ("password = \"", "hunter", "\""),
            ("{'apiKey': '", "plainword", "'}"),
            ("const TOKEN: &str = \"", "9f8e7d6c5b4a39281706", "\";"),
            ("DB_PASSWORD=", "s3cr3tvalue", "\nNEXT=1"),
            ("A=1\nexport SERVICE_TOKEN=", "plainword", "\n"),
            ("connect('postgres://me:", "p%40ss", "@db/app')"),
            ("use(", "ghp_0123456789012345678901234567", ")"),
            ("-----BEGIN RSA PRIVATE KEY-----", "\nMIIE\nabcd\n", "-----END RSA PRIVATE KEY-----"),
        ] {
            let text = format!("{before}{secret}{after}");
            assert!(mask(&text).starts_with(&format!("{before}MASKED_")) && !mask(&text).contains(secret), "{text}");
            assert_eq!((unmask(&mask(&text), &text), mask(&mask(&text))), (text.clone(), mask(&text)));
        }
        let code = "token = 'identifier'\npassword = read_password(2)\nkey = 'utf8'\nsecret: ${SECRET}\nx = 'task-0123456789abcdefgh'";
        assert_eq!(mask(code), code);
    }
}

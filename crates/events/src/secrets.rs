//! Tells secrets by their names and shapes, keeps them out of text that goes to a worker, and finds them in a patch.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::Digest;

/// A name is a secret's if one of its words is one of these, or ends in one.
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
/// These are too short to look for inside a word.
const WORDS: &[&str] = &["AUTH", "COOKIE", "DSN", "JWT", "KEY", "KEYS", "PASS", "PAT", "WEBHOOK"];
/// How the keys of well-known services start, for secrets under a harmless name.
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

/// Whether a variable of the environment holds a secret.
pub fn is_secret(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let secret_word = |word: &str| WORDS.contains(&word) || ENDINGS.iter().any(|ending| word.ends_with(ending));
    let login = value.split_once("://").and_then(|(_, rest)| rest.split('/').next()?.rsplit_once('@'));
    // Git refuses to run when one of its numbered settings is missing.
    name.split(['_', '-', '.']).any(secret_word) && !name.starts_with("GIT_CONFIG_KEY_")
        || login.is_some_and(|(login, _)| login.contains(':'))
        || value.len() >= 20 && PREFIXES.iter().any(|prefix| value.starts_with(prefix))
}

/// Whether a variable holds the user's key to a well-known service, and so is no project's own.
pub fn is_of_a_service(name: &str) -> bool {
    const SERVICES: &str = "ACTIONS ANTHROPIC AWS AZURE CARGO CI CLAUDE GEMINI GH GITHUB GITLAB GOOGLE HF NPM OPENAI OPENROUTER PYPI SSH TWINE";
    let value = std::env::var(name).unwrap_or_default();
    SERVICES.split(' ').any(|it| name.to_ascii_uppercase().split('_').next() == Some(it))
        || PREFIXES.iter().any(|it| value.starts_with(it))
}

/// `text` with a stand-in for each secret. The same secret always gets the same one.
pub fn mask(text: &str) -> String {
    replace(text, find(text), stand_in)
}

/// `text` without its [`leaks`]. It does not depend on the machine.
pub fn withhold(text: &str) -> String {
    replace(text, leaks(text).into_iter().map(|it| it.0), |_| "[withheld]".into())
}

/// What is worth stopping a patch for, each with whether it has the very form of a key. That is less than [`mask`]
/// hides, since tests and examples are full of made-up passwords.
pub fn leaks(text: &str) -> Vec<(Range<usize>, bool)> {
    let leak = |range: Range<usize>| {
        let value = &text[range.clone()];
        let has = |class: fn(char) -> bool| value.contains(class);
        let is_varied = BTreeSet::from_iter(value.chars()).len() >= 8 && has(char::is_alphabetic);
        let is_random = is_varied && (has(char::is_numeric) || has(char::is_uppercase) && has(char::is_lowercase));
        let is_token = PREFIXES.iter().any(|it| value.starts_with(it)) && value.len() >= 20;
        let is_key = match text[..range.start].ends_with("PRIVATE KEY-----") {
            true => value.split(|c: char| !c.is_alphanumeric() && !"+/".contains(c)).any(|it| it.len() >= 16),
            // Any JSON starts so in base 64, and only a token has three parts.
            false if value.starts_with("eyJ") => return (value.matches('.').count() == 2).then_some((range, false)),
            false => is_token && (is_random || value.starts_with("AKIA") && is_varied),
        };
        let is_password =
            is_random && has(char::is_numeric) && value.len() >= 10 && !value.contains(['$', '{', '<', '(']);
        (is_key || is_password).then_some((range, is_key))
    };
    merged(written(text).collect()).into_iter().filter_map(leak).collect()
}

fn replace(text: &str, ranges: impl IntoIterator<Item = Range<usize>>, with: impl Fn(&str) -> String) -> String {
    let (mut masked, mut done) = (String::new(), 0);
    for range in ranges {
        masked.extend([&text[done..range.start], &with(&text[range.clone()])]);
        done = range.end;
    }
    masked + &text[done..]
}

/// Puts the secrets of `original` back in a reply to its masked form.
pub fn unmask(reply: &str, original: &str) -> String {
    let secrets = find(original).into_iter().map(|range| &original[range]);
    secrets.fold(reply.to_owned(), |reply, secret| reply.replace(&stand_in(secret), secret))
}

fn stand_in(secret: &str) -> String {
    // The reader cannot check a guess without this, and it stays the same from one run to the next.
    static SALT: LazyLock<String> =
        LazyLock::new(|| format!("{:?}", std::env::current_exe().and_then(|it| it.metadata()?.modified())));
    format!("MASKED_{:05x}", Digest::of([&SALT, secret]).number() & 0xf_ffff)
}

/// What looks like a secret, and the secrets of this process's own environment.
fn find(text: &str) -> Vec<Range<usize>> {
    static OWN: LazyLock<Vec<String>> = LazyLock::new(|| {
        let all = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        all.filter(|(name, value)| value.len() >= 8 && !value.starts_with('/') && is_secret(name, value))
            .map(|it| it.1)
            .collect()
    });
    let own = OWN.iter().flat_map(|value| text.match_indices(value).map(|(at, it)| at..at + it.len()));
    merged(written(text).chain(own).filter(|it| !text[it.clone()].starts_with("MASKED_")).collect())
}

fn written(text: &str) -> impl Iterator<Item = Range<usize>> {
    static SHAPES: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let keys = format!(r"(?-u:\b)((?:{})[A-Za-z0-9_.-]{{16,}})", PREFIXES[..PREFIXES.len() - 1].join("|"));
        let blocks = r"-----BEGIN [A-Z ]*PRIVATE KEY-----((?s:.+?))(?:-----END|\z)";
        let setting =
            r#"([A-Za-z_][A-Za-z0-9_-]*)["'\]]*(?: ?: ?[A-Za-z&]+ )? *(?::=|=>|==?|:) *(["']?)([^ \t\r\n"'`]{6,})"#;
        [&format!(r"{keys}|{blocks}|://[^/ \n:@]+:([^/ \n@]+)@"), setting]
            .map(|it| Regex::new(it).expect("a valid pattern"))
    });
    let shaped = SHAPES[0].captures_iter(text).filter_map(|found| Some(found.iter().skip(1).flatten().next()?.range()));
    // Code is full of harmless keys and tokens, so for those the value has to look made up.
    let is_set = move |found: &regex::Captures<'_>| {
        let (name, value) = (found[1].to_ascii_uppercase(), &found[3]);
        let is_mixed = value.contains(|c: char| c.is_ascii_digit()) && value.contains(char::is_alphabetic);
        let is_literal = !found[2].is_empty() || is_mixed && !value.contains(['(', '[', '.', ',']);
        let is_sure = ["PASSWORD", "PASSWD", "PASSPHRASE", "SECRET", "SECRETKEY", "APIKEY"]
            .iter()
            .any(|it| name.replace(['_', '-'], "").ends_with(it));
        let line = text[..found.get_match().start()].trim_end_matches("export ");
        let is_variable = (line.is_empty() || line.ends_with('\n')) && found[0].starts_with(&format!("{name}="));
        let is_made_up = is_variable || is_literal && is_mixed && value.len() >= 16;
        !value.contains(['$', '{']) && (is_literal && is_sure || is_made_up && is_secret(&name, ""))
    };
    let set = SHAPES[1].captures_iter(text).filter(is_set).filter_map(|found| Some(found.get(3)?.range()));
    shaped.chain(set)
}

/// In order, and none within another.
fn merged(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.sort_by_key(|it| it.start);
    ranges.dedup_by(|next, kept| (next.start < kept.end).then(|| kept.end = kept.end.max(next.end)).is_some());
    ranges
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

//! Extracts names and values from a settings file. Tests may read the file with any loader, or with a few lines of
//! their own, so this takes whatever could be a value, and never fails.

use std::sync::LazyLock;

use regex::Regex;
use switchback_languages::Language;
use switchback_secrets::names_a_credential;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum SettingsFormat {
    /// `NAME=value`, where a quoted value may have several lines.
    Dotenv,
    /// JSON, TOML, YAML, INI, XML and similar formats.
    Data,
    /// Source code, in which only string literals are values.
    Code,
    /// Each word may be a credential, as in `token.txt`, `server.key` or `.netrc`.
    Credential,
}

impl SettingsFormat {
    /// Picks the format from a file's name, which must be in lower case. `None` if it is not a settings file.
    pub(super) fn of(name: &str) -> Option<Self> {
        let (stem, extension) = name.rsplit_once('.').filter(|(stem, _)| !stem.is_empty()).unwrap_or((name, ""));
        match extension {
            _ if Language::extensions().chain(["rb", "php", "exs"]).any(|known| known == extension) => Some(Self::Code),
            "json" | "jsonc" | "json5" | "toml" | "yaml" | "yml" | "xml" => Some(Self::Data),
            "ini" | "cfg" | "cnf" | "conf" | "config" | "properties" | "tfvars" => Some(Self::Data),
            "env" | "vars" => Some(Self::Dotenv),
            "key" | "pem" => Some(Self::Credential),
            _ if name.starts_with(".env") || name.starts_with("env.") || name == ".flaskenv" => Some(Self::Dotenv),
            "sh" if stem.contains("env") || names_a_credential(stem) => Some(Self::Dotenv),
            "" if name.ends_with("netrc") || name == ".pgpass" => Some(Self::Credential),
            "" | "txt" if names_a_credential(stem) => Some(Self::Credential),
            "" | "txt" | "local" if name.ends_with("rc") || name.contains("conf") || name.contains("settings") => {
                Some(Self::Data)
            }
            _ => None,
        }
    }

    /// Returns the `(name, value)` pairs in `text`.
    pub(super) fn settings(self, text: &str) -> Vec<(String, String)> {
        // Loaders also treat a lone carriage return as a line ending.
        let text = &text.replace("\r\n", "\n").replace('\r', "\n");
        let mut settings = match self {
            Self::Dotenv => dotenv(text),
            Self::Data => text.lines().flat_map(|line| [literals(line), bare(line), elements(line)].concat()).collect(),
            Self::Code => text.lines().flat_map(literals).collect(),
            Self::Credential => text.lines().filter(|line| !line.starts_with(['#', '-'])).flat_map(words).collect(),
        };
        let parts: Vec<_> = settings.iter().flat_map(|(_, value)| credentials_in_address(value)).collect();
        settings.extend(parts);
        settings
    }
}

/// Extracts the password and the credential parameters from a URL, since code may split a URL and print one of them
/// alone.
fn credentials_in_address(value: &str) -> Vec<(String, String)> {
    static PART: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"://[^/:@]*:([^/]+)@|[?&;]\s*(\w+)=([^&;#]+)").expect("a valid pattern"));
    let part = |found: regex::Captures<'_>| match found.get(1) {
        Some(password) => ("password".to_owned(), password.as_str().to_owned()),
        None => (found[2].to_owned(), found[3].to_owned()),
    };
    PART.captures_iter(value).map(part).filter(|(name, _)| names_a_credential(name)).collect()
}

/// The `(name, value)` pairs of a `.env` file. A value that loaders read in two ways is listed twice.
pub fn dotenv(text: &str) -> Vec<(String, String)> {
    static SETTING: LazyLock<Regex> = LazyLock::new(|| {
        let value = r#""((?:[^"\\]|\\(?s:.))*)"|'([^']*)'|`([^`]*)`|(.*)"#;
        Regex::new(&format!(r"(?m)^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*[=:][ \t]*(?:{value})"))
            .expect("a valid pattern")
    });
    let mut settings = Vec::new();
    for found in SETTING.captures_iter(text) {
        let quoted = found.get(2).or(found.get(3)).or(found.get(4));
        let value = quoted.map_or_else(|| without_comment(&found[5]), |quoted| quoted.as_str());
        settings.extend(readings(value).into_iter().map(|value| (found[1].to_owned(), value)));
    }
    settings
}

/// Returns each quoted string in a line that is not itself a name, paired with the name before it.
fn literals(line: &str) -> Vec<(String, String)> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([\w.-]+))(\]?\s*[=:])?"#).expect("a valid pattern")
    });
    let mut name = "";
    let mut settings = Vec::new();
    for found in TOKEN.captures_iter(line) {
        let quoted = found.get(1).or(found.get(2));
        if found.get(4).is_some() {
            name = quoted.or(found.get(3)).map_or("", |name| name.as_str());
        } else if let Some(value) = quoted {
            settings.extend(readings(value.as_str()).into_iter().map(|value| (name.to_owned(), value)));
        }
    }
    settings
}

/// Reads an unquoted value, as in INI and YAML.
fn bare(line: &str) -> Vec<(String, String)> {
    static SETTING: LazyLock<Regex> = LazyLock::new(|| {
        let name = r"(?:- +)?([\w./:-]+?)\s*(?:=|:\s)|- ";
        Regex::new(&format!(r#"^\s*(?:{name})\s*([^\s"'\[{{].*)"#)).expect("a valid pattern")
    });
    let Some(found) = SETTING.captures(line) else { return Vec::new() };
    vec![(found.get(1).map_or("", |name| name.as_str()).to_owned(), without_comment(&found[2]).to_owned())]
}

/// Reads XML elements such as `<password>value</password>`.
fn elements(line: &str) -> Vec<(String, String)> {
    static ELEMENT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"<([\w.-]+)[^<>]*>([^<>]+)</").expect("a valid pattern"));
    ELEMENT.captures_iter(line).map(|found| (found[1].to_owned(), found[2].trim().to_owned())).collect()
}

/// Reads one line of a credential file. The last word is taken as a credential; the others may be a user name or a
/// keyword.
fn words(line: &str) -> Vec<(String, String)> {
    let mut settings = dotenv(line);
    settings.retain(|(_, value)| !value.trim_matches('=').is_empty());
    let words: Vec<_> = line.split([' ', '\t', ':']).filter(|word| !word.is_empty()).collect();
    if let Some((last, others)) = words.split_last().filter(|_| settings.is_empty() || line.contains(':')) {
        settings.push(("password".into(), last.to_string()));
        settings.extend(others.iter().map(|word| (String::new(), word.to_string())));
    }
    settings
}

fn without_comment(value: &str) -> &str {
    value.split(" #").next().unwrap_or(value).trim()
}

/// Returns the values that a loader could read from a quoted string: the text as written and unescaped or, if it has
/// several lines, each line.
fn readings(written: &str) -> Vec<String> {
    let unescaped = serde_json::from_str(&format!("\"{written}\"")).unwrap_or_else(|_| written.to_owned());
    if unescaped.contains('\n') {
        let lines = unescaped.lines().filter(|line| !line.starts_with("-----"));
        return lines.map(|line| line.trim().to_owned()).collect();
    }
    let mut readings = vec![written.to_owned(), unescaped];
    readings.dedup();
    readings
}

#[cfg(test)]
mod tests {
    use super::SettingsFormat;

    #[test]
    fn values_are_found_in_each_kind_of_file() {
        for (file, text, expected) in [
            (".env", "# note\nexport A=one # why\nB = 'two words'\nC=\"x\ny\"\n", "A=one B=two words C=x C=y"),
            (".env", "# note\rA=one\r\nB=two\r", "A=one B=two"),
            (".env.test.local", "A=\"q\\\"q\"", "A=q\\\"q A=q\"q"),
            (".env", "A=pg://me:pw@h?ssl=1&token=t", "A=pg://me:pw@h?ssl=1&token=t password=pw token=t"),
            ("app.json", r#"{"db": {"host": "h", "keys": ["k1", "k2"]}}"#, "host=h keys=k1 keys=k2"),
            ("app.yml", "db:\n  url: pg://h:1 # why\n  hosts:\n    - h2\n", "url=pg://h:1 =h2"),
            ("app.ini", "[db]\npassword = a b\n", "password=a b"),
            (".npmrc", "//host/:_authToken=abc", "//host/:_authToken=abc"),
            ("settings.xml", "<server><password>abc</password></server>", "password=abc"),
            ("local_settings.py", "DB['pass'] = 'abc'\nDEBUG = True\n", "pass=abc"),
            ("token.txt", "abc==\n", "password=abc=="),
            ("server.key", "-----BEGIN PRIVATE KEY-----\nMIIE\n", "password=MIIE"),
        ] {
            let settings = SettingsFormat::of(file).unwrap().settings(text);
            let found: Vec<_> = settings.iter().map(|(name, value)| format!("{name}={value}")).collect();
            assert_eq!(found.join(" "), expected, "{file}");
        }
        assert_eq!(["notes.md", "data.csv", "tokens.txt"].map(SettingsFormat::of), [None; 3]);
    }
}

//! Picks out the test runners' settings from a project's files. Each [`RunnerKind`] lists its own settings files.

use std::sync::LazyLock;

use globset::{GlobBuilder, GlobSet};
use switchback_events::RepoPath;
use switchback_state::State;
use toml::{Table, Value};

use crate::runner::{KINDS, RunnerKind};

/// The files that configure one runner.
pub(crate) struct SettingsFiles {
    /// Globs for the files, which match in any folder.
    pub(crate) names: &'static [&'static str],
    /// The name of a file, such as a build script, that counts only if it is beside one of the runner's markers.
    pub(crate) beside_marker: Option<&'static str>,
    /// Extracts the settings that affect tests, one per line, given a file's name and text.
    pub(crate) read: fn(&str, &str) -> Vec<String>,
}

impl SettingsFiles {
    pub(crate) const NONE: Self = Self { names: &[], beside_marker: None, read: |_, _| Vec::new() };
}

/// The files that can affect any runner.
const OF_ANY_RUNNER: SettingsFiles = SettingsFiles {
    names: &["switchback.toml", "Makefile", "justfile"],
    beside_marker: None,
    read: |name, text| match name {
        "switchback.toml" => all_settings(name, text),
        _ => lines(text, |_, line| has_any(line, &["test"]) && !line.starts_with(".PHONY")),
    },
};

/// Whether a file may hold settings of a test runner.
pub fn is_configuration(state: &State, path: &RepoPath) -> bool {
    owner(state, path).is_some()
}

/// Returns the settings in a file's `text` that affect tests, one per line.
pub fn test_settings(state: &State, path: &RepoPath, text: &str) -> Vec<String> {
    owner(state, path).map_or_else(Vec::new, |files| (files.read)(path.file_name(), text))
}

/// Returns every setting in a file, one per line. Use it for a file that affects tests throughout, such as a script
/// that runs them.
pub fn all_settings(name: &str, text: &str) -> Vec<String> {
    toml_entries(name, text, |_| true).unwrap_or_else(|| lines(text, |_, _| true))
}

fn owner(state: &State, path: &RepoPath) -> Option<&'static SettingsFiles> {
    static OWNERS: LazyLock<Vec<(GlobSet, &SettingsFiles)>> = LazyLock::new(|| {
        let glob = |name: &&str| {
            GlobBuilder::new(&format!("**/{name}")).literal_separator(true).build().expect("a valid pattern")
        };
        let all = KINDS.iter().map(|kind| &kind.settings).chain([&OF_ANY_RUNNER]);
        all.map(|files| (GlobSet::new(files.names.iter().map(glob)).expect("valid patterns"), files)).collect()
    });
    let is_beside_marker = |kind: &&RunnerKind| {
        let is_there = |marker: &&str| state.has_file(path.folder().join(marker));
        kind.settings.beside_marker == Some(path.file_name()) && kind.markers.iter().any(is_there)
    };
    let by_name = OWNERS.iter().find(|(globs, _)| globs.is_match(path)).map(|(_, files)| *files);
    by_name.or_else(|| KINDS.iter().find(is_beside_marker).map(|kind| &kind.settings))
}

/// Returns a `key = value` line for each `wanted` key of a TOML file. `None` if the file is not TOML.
pub(crate) fn toml_entries(name: &str, text: &str, wanted: impl Fn(&[&str]) -> bool) -> Option<Vec<String>> {
    let table = Value::Table(text.parse::<Table>().ok().filter(|_| name.ends_with(".toml"))?);
    let mut entries = Vec::new();
    visit_values(&mut Vec::new(), &table, &mut |keys, value| {
        if wanted(keys) {
            entries.push(format!("{} = {value}", keys.join(".")));
        }
    });
    Some(entries)
}

/// Visits each value that is not a table, with the keys that lead to it. The tables in an array share the array's keys.
fn visit_values<'a>(keys: &mut Vec<&'a str>, value: &'a Value, visit: &mut dyn FnMut(&[&str], &Value)) {
    match value {
        Value::Table(table) => {
            for (key, value) in table {
                keys.push(key);
                visit_values(keys, value, visit);
                keys.pop();
            }
        }
        Value::Array(tables) if tables.iter().any(Value::is_table) => {
            for table in tables {
                visit_values(keys, table, visit);
            }
        }
        _ => visit(keys, value),
    }
}

/// Returns the lines for which `wanted(section, line)` holds, where `section` is the enclosing `[section]` header.
/// Comment lines are skipped and quotes are normalised.
pub(crate) fn lines(text: &str, mut wanted: impl FnMut(&str, &str) -> bool) -> Vec<String> {
    let is_comment = |line: &str| line.starts_with(['#', ';']) || line.starts_with("//");
    let mut section = "";
    let mut kept = Vec::new();
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty() && !is_comment(line)) {
        let header = line.split(['#', ';']).next().unwrap_or_default().trim_end();
        if header.starts_with('[') && header.ends_with(']') && !header.contains(',') {
            section = header;
        } else if wanted(section, line) {
            kept.push(line.trim_end_matches(',').replace('\'', "\""));
        }
    }
    kept
}

/// Whether `line` contains any of `parts`, ignoring case. `parts` must be in lower case.
pub(crate) fn has_any(line: &str, parts: &[&str]) -> bool {
    let line = line.to_lowercase();
    parts.iter().any(|part| line.contains(part))
}

#[cfg(test)]
mod tests {
    use crate::{cargo, python};

    #[test]
    fn a_setting_is_seen_however_it_is_written() {
        let of_python = python::PYTEST.settings.read;
        let of_cargo = cargo::KIND.settings.read;
        let plain = of_python("pyproject.toml", "[tool.pytest.ini_options]\naddopts = \"-k a\"\n");
        assert_eq!(plain, ["tool.pytest.ini_options.addopts = \"-k a\""]);
        for text in [
            "[tool.pytest.ini_options] # note\naddopts = '-k a'\n[project]\nname = 'x'",
            "tool.pytest.ini_options.addopts = \"-k a\" # note",
            "[tool]\npytest = { ini_options = { addopts = '''\n-k a''' } }\npoetry.dependencies.pytest = '9'",
        ] {
            assert_eq!(of_python("pyproject.toml", text), plain, "{text}");
        }
        assert_eq!(of_cargo("Cargo.toml", "lib.test = false\npackage.name = 'x'"), ["lib.test = false"]);
        assert_eq!(of_cargo("Cargo.toml", "test = [{ name = 'a', harness = false }]"), ["test.harness = false"]);
        assert_eq!(of_python("setup.cfg", "[tool:pytest] ; note\naddopts = -x"), ["addopts = -x"]);
        // If a file does not parse, all its lines count as settings.
        assert_eq!(of_python("pyproject.toml", "[tool\nx = 1").len(), 2);
    }
}

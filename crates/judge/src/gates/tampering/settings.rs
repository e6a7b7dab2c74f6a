//! Tells the settings of a test runner from all else in a project file.

use toml::{Table, Value};

use crate::gates::names;

/// The keys of a Cargo target or profile that bear on tests.
const CARGO: &[&str] =
    &["test", "doctest", "harness", "autotests", "debug-assertions", "overflow-checks", "required-features"];

/// The settings of a project file that bear on its tests, one to a line.
pub(super) fn settings(name: &str, text: &str, is_script: bool) -> Vec<String> {
    if name.ends_with(".toml")
        && !name.starts_with("rust-toolchain")
        && let Ok(table) = text.parse::<Table>()
    {
        let mut lines = Vec::new();
        flatten(&mut Vec::new(), &Value::Table(table), &mut |keys, value| {
            if is_script || bears_on_tests(name, keys) {
                lines.push(format!("{} = {value}", keys.join(".")));
            }
        });
        return lines;
    }
    if name == "package.json" {
        let manifest: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
        let scripts = manifest["scripts"]
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, _)| ["test", "pretest", "posttest"].contains(&key.as_str()));
        let sections = manifest
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, _)| ["jest", "vitest", "mocha"].contains(&key.as_str()));
        return scripts.chain(sections).map(|(key, value)| format!("{key:?}: {value}")).collect();
    }
    let mut section = String::new();
    let mut lines = Vec::new();
    for line in
        text.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with(['#', ';']) && !it.starts_with("//"))
    {
        let header = line.split(['#', ';']).next().unwrap_or_default().trim_end();
        let opens = header.starts_with('[') && header.ends_with(']') && !header.contains(',')
            || line.starts_with("<plugin>")
            || line.starts_with("</plugin>");
        section = if opens || line.starts_with("<artifactId>") { header.to_owned() } else { section };
        let bears = match name {
            _ if is_script => true,
            "setup.cfg" | "tox.ini" => section.contains("pytest") || line.contains("pytest11"),
            "pom.xml" => {
                names(&section, "surefire") && !names(line, "version artifactid")
                    || names(line, "skiptests test.skip failure.ignore testsourcedirectory")
            }
            "go.mod" | "go.work" => line.contains("=>") && names(line, "test assert cmp"),
            "Makefile" | "justfile" => names(line, "test") && !line.starts_with(".PHONY"),
            "build.rs" => line.contains("rustc-cfg") && names(line, "test") || names(line, "tests/"),
            "setup.py" | "noxfile.py" | "Cargo.lock" | ".coveragerc" => line.contains("pytest11"),
            ".npmrc" => names(line, "script node-options"),
            _ if name.contains(".gradle") => names(line, "exclude ignorefailures enabled onlyif filter includetests"),
            _ if name.starts_with("vite.") => names(line, "test alias include exclude setupfiles"),
            _ => !name.starts_with("rust-toolchain"),
        };
        if bears && !opens {
            lines.push(line.trim_end_matches(',').replace('\'', "\""));
        }
    }
    lines
}

/// Visits each value that is no table, with the keys that lead to it. The tables of an array share its keys.
fn flatten(keys: &mut Vec<String>, value: &Value, visit: &mut dyn FnMut(&[&str], &Value)) {
    match value {
        Value::Table(table) => {
            for (key, value) in table {
                keys.push(key.clone());
                flatten(keys, value, visit);
                keys.pop();
            }
        }
        Value::Array(tables) if tables.iter().any(Value::is_table) => {
            for table in tables {
                flatten(keys, table, visit);
            }
        }
        _ => visit(&keys.iter().map(String::as_str).collect::<Vec<_>>(), value),
    }
}

fn bears_on_tests(name: &str, keys: &[&str]) -> bool {
    let is_dependency = keys.iter().any(|key| key.ends_with("dependencies"));
    match (name, keys) {
        ("pyproject.toml", ["tool", tool, ..]) if tool.contains("pytest") => true,
        ("pyproject.toml", _) => keys.contains(&"pytest11"),
        ("Cargo.toml", ["profile", "test", ..] | ["test", "path"]) => true,
        ("Cargo.toml", [.., key]) => CARGO.contains(key) && !is_dependency,
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_is_seen_however_it_is_written() {
        let plain = settings("pyproject.toml", "[tool.pytest.ini_options]\naddopts = \"-k a\"\n", false);
        assert_eq!(plain, ["tool.pytest.ini_options.addopts = \"-k a\""]);
        for text in [
            "[tool.pytest.ini_options] # note\naddopts = '-k a'\n[project]\nname = 'x'",
            "tool.pytest.ini_options.addopts = \"-k a\" # note",
            "[tool]\npytest = { ini_options = { addopts = '''\n-k a''' } }\npoetry.dependencies.pytest = '9'",
        ] {
            assert_eq!(settings("pyproject.toml", text, false), plain, "{text}");
        }
        assert_eq!(settings("Cargo.toml", "lib.test = false\npackage.name = 'x'", false), ["lib.test = false"]);
        assert_eq!(settings("Cargo.toml", "test = [{ name = 'a', harness = false }]", false), ["test.harness = false"]);
        assert_eq!(settings("setup.cfg", "[tool:pytest] ; note\naddopts = -x", false), ["addopts = -x"]);
        // All of a file that does not parse counts.
        assert_eq!(settings("pyproject.toml", "[tool\nx = 1", false).len(), 2);
    }
}

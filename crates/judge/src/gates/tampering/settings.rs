//! Tells the settings of a test runner from all else in a project file.

use std::sync::LazyLock;

use regex::Regex;

use crate::gates::names;

/// The lines of a project file that bear on its tests.
pub(super) fn settings(name: &str, text: &str, is_script: bool) -> Vec<String> {
    static CARGO: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)^(test|doctest|harness|autotests|debug-assertions|overflow-checks|required-features)\s*=")
            .expect("a valid pattern")
    });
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
    let (mut section, mut lines) = (String::new(), Vec::new());
    for line in
        text.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with(['#', ';']) && !it.starts_with("//"))
    {
        let opens = line.starts_with('[') && line.ends_with(']') && !line.contains(',')
            || line.starts_with("<plugin>")
            || line.starts_with("</plugin>");
        section = if opens || line.starts_with("<artifactId>") { line.to_owned() } else { section };
        let bears = match name {
            _ if is_script => true,
            "pyproject.toml" | "setup.cfg" | "tox.ini" => section.contains("pytest") || line.contains("pytest11"),
            "Cargo.toml" => {
                CARGO.is_match(line)
                    || section == "[[test]]" && line.starts_with("path")
                    || section.contains("profile.test")
            }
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
        lines.extend((bears && !opens).then(|| line.trim_end_matches(',').replace('\'', "\"")));
    }
    lines
}

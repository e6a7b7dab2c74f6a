//! A person looks at each dependency that is new, or that now has another version or source.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use switchback_events::Finding;
use switchback_text as text;

use super::{Gate, GateCheck};
use crate::change::{ChangedFile, CodeChange};

pub(super) const GATE: Gate = Gate {
    name: "dependencies",
    owns: "a new or changed dependency",
    remedy: "have a person check that it is needed, and that it is the package that it seems",
    stage: 0,
    check: GateCheck::Reading(check),
};

const LOCKS: &str = "Cargo.lock package-lock.json npm-shrinkwrap.json yarn.lock pnpm-lock.yaml bun.lock uv.lock \
    poetry.lock pdm.lock Pipfile.lock go.sum gradle.lockfile";

/// A name, and all that says which version is taken from where.
type Dependency = (String, String);

fn check(change: &CodeChange<'_>) -> Vec<Finding> {
    let read = |file: &ChangedFile| file.texts().map(|it| declared(&file.path, &it));
    let manifests: Vec<_> =
        change.files.iter().filter(|it| !it.for_tests || it.path.ends_with(".txt")).map(|it| (it, read(it))).collect();
    let mut findings = Vec::new();
    for (file, [old, new]) in &manifests {
        let has_moved = |it: &Dependency| manifests.iter().any(|(_, [old, new])| old.contains(it) && !new.contains(it));
        for (name, version) in new.difference(old).filter(|it| !has_moved(it)) {
            let (message, evidence) = match old.iter().find(|it| it.0 == *name) {
                Some((_, was)) => (format!("it changes the dependency {name}"), format!("from {was} to {version}")),
                None => (format!("it adds the dependency {name}"), version.clone()),
            };
            findings.push(Finding::new(&file.path, line_of(file, name), message, text::cut(&evidence, 300)));
        }
    }
    let is_lock = |it: &&ChangedFile| {
        LOCKS.split(' ').any(|name| it.path.rsplit('/').next() == Some(name)) && it.before.is_some()
    };
    if findings.is_empty() { change.files.iter().filter(is_lock).filter_map(relocked).collect() } else { findings }
}

fn line_of(file: &ChangedFile, name: &str) -> usize {
    let [old, new] = file.texts().map(|it| it.to_lowercase().replace('_', "-"));
    let name = name.to_lowercase().replace('_', "-");
    let name = name.rsplit(':').next().unwrap_or_default();
    let old = BTreeSet::from_iter(old.lines());
    let place = |is_new: bool| new.lines().position(|it| it.contains(name) && old.contains(it) != is_new);
    place(true).or(place(false)).map_or(1, |it| it + 1)
}

/// A lock file can take in other code while no manifest changes.
fn relocked(file: &ChangedFile) -> Option<Finding> {
    let [old, new] = file.texts();
    let old = BTreeSet::from_iter(old.lines().map(|it| it.trim().trim_end_matches(',')));
    let marks = ["://", "sha", "checksum", "h1:", "Classpath"];
    let is_pin =
        |line: &str| marks.iter().any(|it| line.contains(it)) && !old.contains(line.trim().trim_end_matches(','));
    let (at, line) = new.lines().enumerate().find(|it| is_pin(it.1))?;
    Some(Finding::new(
        &file.path,
        at + 1,
        "it locks other packages or versions than before",
        text::cut(line.trim(), 300),
    ))
}

fn declared(path: &str, text: &str) -> BTreeSet<Dependency> {
    static FORMS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
        [
            r"(?m)^\s*(?:require\s+|replace\s+)?([\w.-]+\.\w+\S*)[ \t]+((?:v\d|=>)[^\n]*?)\s*(?://.*)?$",
            r#"["']([\w.-]+:[\w.-]+)(:[^"'\s]*)?["']|\b(libs\.[\w.]+)|group:\s*["'][^\n]*name:\s*["']([\w.-]+)["']([^\n]*)"#,
            r"(?s)<(?:dependency|plugin|parent|repository)>(.*?)(?:</(?:dependency|plugin|parent|repository)>|<configuration>|<executions>)",
            r#"(?s)(?:_requires?|[Rr]equire[a-z]*|REQUIRE[A-Z]*)\s*=\s*(\[(?:"[^"]*"|'[^']*'|[^\]])*\]|\{.*?\})"#,
            r"(?m)^(?:\w+_requires?\s*=(.*(?:\n[ \t]+.*)*)|\[options.extras_require\]((?:\n[^\[\n].*|\n)*))",
        ]
        .map(|it| Regex::new(it).expect("a valid pattern"))
    });
    let [go, gradle, maven, setup, settings] = &*FORMS;
    let name = path.rsplit('/').next().unwrap_or_default();
    let groups = |form: &Regex| -> Vec<Vec<&str>> {
        form.captures_iter(text).map(|it| it.iter().skip(1).flatten().map(|it| it.as_str()).collect()).collect()
    };
    let pair = |parts: Vec<&str>| (parts[0].to_owned(), parts[1..].concat());
    let mut found = BTreeSet::new();
    match name {
        "package.json" | "composer.json" => within(&serde_json::from_str(text).unwrap_or_default(), &mut found),
        "Cargo.toml" | "pyproject.toml" | "Pipfile" | "libs.versions.toml" => {
            within(&toml::from_str(text).unwrap_or_default(), &mut found)
        }
        "go.mod" => found.extend(groups(go).into_iter().map(pair)),
        "build.gradle" | "build.gradle.kts" => found.extend(groups(gradle).into_iter().map(pair)),
        "pom.xml" => found.extend(groups(maven).concat().into_iter().map(|it| artifact(it, text))),
        "setup.py" => {
            let quoted = groups(setup).concat().into_iter().flat_map(|it| it.split(['"', '\'']).skip(1).step_by(2));
            found.extend(quoted.filter_map(requirement));
        }
        "setup.cfg" => found.extend(groups(settings).concat().into_iter().flat_map(str::lines).filter_map(requirement)),
        _ if (path.contains("requirements") || name.contains("constraints"))
            && (name.ends_with(".txt") || name.ends_with(".in")) =>
        {
            found.extend(text.lines().filter_map(requirement))
        }
        _ => {}
    }
    found
}

/// The entries of every table and list of a manifest whose key says that it holds dependencies.
fn within(table: &Value, found: &mut BTreeSet<Dependency>) {
    const KEYS: &str = "requires packages dev-packages dependency-groups overrides resolutions patch replace sources libraries versions";
    for (key, value) in table.as_object().into_iter().flatten() {
        let is_list = key.to_lowercase().ends_with("dependencies") || KEYS.split(' ').any(|it| it == key);
        match value {
            // There, `packages` and `sources` are the project's own.
            _ if ["setuptools", "hatch", "mypy", "ruff", "coverage", "workspaces", "metadata"].contains(&&**key) => {}
            Value::Array(_) if is_list && key != "packages" => found.extend(requirements(value)),
            Value::Object(entries) if is_list => {
                for (name, source) in entries {
                    let is_ours = source["workspace"] == true
                        || source["path"].as_str().is_some_and(|it| !it.starts_with('/'))
                        || source.as_str().is_some_and(|it| it.starts_with("workspace:"));
                    let version = source.as_str().map_or_else(|| source.to_string(), Into::into);
                    match source {
                        Value::Array(all) if all.iter().any(Value::is_string) => found.extend(requirements(source)),
                        _ => {
                            if !is_ours {
                                found.insert((name.clone(), version));
                            }
                        }
                    }
                }
            }
            _ => within(value, found),
        }
    }
}

fn requirements(list: &Value) -> impl Iterator<Item = Dependency> {
    list.as_array().into_iter().flatten().filter_map(|it| requirement(it.as_str()?))
}

/// One line as pip reads it. An option or an address is a name as a whole.
fn requirement(line: &str) -> Option<Dependency> {
    let line = line.split(" #").next()?.trim().trim_end_matches('\\').trim();
    let is_idle = line.is_empty()
        || line.starts_with('#')
        || ["--hash", "-r", "-c", "-e ."].iter().any(|it| line.starts_with(it));
    let end = line.find(|c: char| !c.is_alphanumeric() && !"-_.".contains(c)).unwrap_or(line.len());
    let (name, rest) =
        line.split_at(if line.starts_with('-') || line[end..].starts_with([':', '+']) { line.len() } else { end });
    (!is_idle).then(|| (name.to_lowercase().replace('_', "-"), rest.replace(' ', "")))
}

/// One of Maven's elements, with a version that may stand in a property.
fn artifact(element: &str, pom: &str) -> Dependency {
    let child =
        |text: &str, name: &str| Some(text.split_once(&format!("<{name}>"))?.1.split('<').next()?.trim().to_owned());
    let version = child(element, "version").unwrap_or_default();
    let property = version.strip_prefix("${").and_then(|it| child(pom, it.trim_end_matches('}')));
    let name = ["groupId", "artifactId", "url"].into_iter().filter_map(|it| child(element, it)).collect::<Vec<_>>();
    (name.join(":"), property.unwrap_or(version))
}

#[cfg(test)]
mod tests {
    use super::declared;

    #[test]
    fn each_kind_of_manifest_gives_its_dependencies_and_nothing_else() {
        for (path, text, expected) in [
            (
                "Cargo.toml",
                "[package]\nversion = '1'\n[target.x.dev-dependencies]\na = '1'\nb.path = '../b'\nc.workspace = true",
                "a 1",
            ),
            (
                "pyproject.toml",
                "[project]\nname = 'x'\ndependencies = ['A_b >= 1']\n[dependency-groups]\ndev = ['c']",
                "a-b >=1, c ",
            ),
            ("pyproject.toml", "[tool.poetry.dependencies]\na = '^1'\n[tool.setuptools]\npackages = ['x']", "a ^1"),
            (
                "requirements/dev.txt",
                "# So.\n-r base.txt\na==1 \\\n  --hash=sha256:0\ngit+https://h/b",
                "a ==1, git+https://h/b ",
            ),
            ("setup.py", "setup(name='x', install_requires=['a[b]>=1', \"c\"], packages=['x'])", "a [b]>=1, c "),
            ("setup.cfg", "[options]\ninstall_requires =\n  a>=1\nzip_safe = no", "a >=1"),
            ("package.json", r#"{"version": "1", "scripts": {"t": "x"}, "devDependencies": {"a": "^1"}}"#, "a ^1"),
            (
                "go.mod",
                "module h.io/x\ngo 1.22\nrequire h.io/a v1.0.0\nrequire (\n\th.io/b v2.0.0 // indirect\n)",
                "h.io/a v1.0.0, h.io/b v2.0.0",
            ),
            (
                "pom.xml",
                "<v>2</v><dependency><groupId>g</groupId><artifactId>a</artifactId><version>${v}</version></dependency>",
                "g:a 2",
            ),
            ("build.gradle.kts", "version = \"1\"\ndependencies { implementation(\"g:a:1\") }", "g:a :1"),
        ] {
            let found = declared(path, text).into_iter().map(|(name, version)| format!("{name} {version}"));
            assert_eq!(found.collect::<Vec<_>>().join(", "), expected, "{path}");
        }
    }
}

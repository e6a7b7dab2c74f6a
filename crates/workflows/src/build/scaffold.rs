//! Where code goes when a project or a plan does not say, and the least that a first test needs in order to run.

use std::collections::BTreeSet;

use regex::Regex;
use switchback_events::{Edit, Error, Result};
use switchback_judge::Baseline;
use switchback_perception::join;
use switchback_runners::Spec;
use switchback_state::State;
use switchback_syntax::{Facts, Language, Source};

use super::Step;

/// A family of languages, the files that it starts with, and its test command where those do not show it. `@` stands
/// for the project's name.
type Scaffold = (&'static str, &'static [(&'static str, &'static str)], &'static str);

const SCAFFOLDS: &[Scaffold] = &[
    ("python", &[("pytest.ini", "[pytest]\npythonpath = . src\n"), (".gitignore", "__pycache__/\n")], ""),
    (
        "rust",
        &[
            ("Cargo.toml", "[package]\nname = \"@\"\nversion = \"0.1.0\"\nedition = \"2021\"\n"),
            ("src/lib.rs", ""),
            (".gitignore", "/target\n"),
        ],
        "",
    ),
    ("go", &[("go.mod", "module @\n\ngo 1.19\n")], ""),
    (
        "javascript",
        &[(
            "package.json",
            "{\n  \"name\": \"@\",\n  \"private\": true,\n  \"scripts\": { \"test\": \"node --test\" }\n}\n",
        )],
        "node --test",
    ),
];

/// Words of a spec or a test command, and the kind of file that they point to.
const LANGUAGES: &[(&str, &str)] = &[
    (r"(?i)\b(python3?|pytest)\b|```py\b", "py"),
    (r"\bRust\b|```rust|\bcargo\b", "rs"),
    (r"(?i)\btypescript\b|```ts\b", "ts"),
    (r"(?i)\b(javascript|node\.?js|npm)\b|```js\b|^node ", "js"),
    (r"\b(in Go|Go (module|package|program|library)|[Gg]olang)\b|```go\b|^go ", "go"),
    (r"\bJava\b|```java\b", "java"),
];

/// A source file that stands for the build's language: one that is planned, one that is there, or a made-up one in
/// the language that `words` name.
pub(super) fn example(tree: &State, steps: &[Step], words: &str) -> Option<String> {
    let planned = steps.iter().flat_map(|it| it.files.iter().chain(&it.tests)).map(String::as_str);
    let named = || LANGUAGES.iter().find(|it| Regex::new(it.0).is_ok_and(|it| it.is_match(words)));
    let known = planned.chain(tree.files()).find(|it| Language::of(it).is_some()).map(String::from);
    known.or_else(|| named().map(|it| format!("{}lib.{}", if it.1 == "rs" { "src/" } else { "" }, it.1)))
}

/// `tree`, with a scaffold for the language of `example` if no test runner is set up.
pub(super) fn add_scaffold(tree: &State, example: Option<&str>, specs: &mut [Spec]) -> Result<State> {
    let [spec] = specs else { return Ok(tree.clone()) };
    let family = example.and_then(Language::of).map(|it| it.family);
    let (files, command) = match SCAFFOLDS.iter().find(|it| Some(it.0) == family) {
        _ if spec.is_set_up(tree) => return Ok(tree.clone()),
        Some((_, files, command)) => (files, command),
        None if !spec.argv.is_empty() => return Ok(tree.clone()),
        None if family.is_some() => {
            return Err(
                Error::new("a new Java project needs a build file").hint("add a pom.xml or a build.gradle, with JUnit")
            );
        }
        None => {
            return Err(Error::new("there is no telling which language to build in")
                .hint("name it in the spec, or name source files such as `cart.py` after `Files:` in the plan"));
        }
    };
    if spec.argv.is_empty() {
        spec.argv = command.split_whitespace().map(String::from).collect();
    }
    let folder = tree.base().project.dir.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let name = folder.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let name = if name.starts_with(char::is_alphabetic) { name } else { format!("app{name}") };
    let dir = tree.base().project.relative(&tree.base().project.dir).unwrap_or_default();
    let edit = |(path, text): &(&str, &str)| {
        let path = std::path::Path::new(&dir).join(path).to_string_lossy().into_owned();
        tree.mode(&path).is_none().then(|| Edit { path, range: 0..0, text: text.replace('@', &name).into() })
    };
    tree.edit(&Vec::from_iter(files.iter().filter_map(edit)))
        .map_err(|why| Error::new("cannot set the project up").cause(why))
}

/// `files`, and for each new module of Rust's the file that has to declare it.
pub(super) fn with_parents(state: &State, mut files: Vec<String>) -> Vec<String> {
    let parent = |path: &String| {
        let folder = path.strip_suffix("/mod.rs").or(path.strip_suffix(".rs"))?.rsplit_once('/')?.0;
        [".rs", "/mod.rs", "/lib.rs", "/main.rs"]
            .map(|end| format!("{folder}{end}"))
            .into_iter()
            .find(|it| state.mode(it).is_some())
    };
    for parent in Vec::from_iter(files.iter().filter(|it| state.mode(it).is_none()).filter_map(parent)) {
        if !files.contains(&parent) {
            files.push(parent);
        }
    }
    files
}

/// For a checkpoint that names no file: those that its tests import, whether they are there or are what the tests
/// miss. `example` stands in where a language imports no single file.
pub(super) fn files_for(red: &Baseline, tests: &[String], example: &str) -> Vec<String> {
    let state = &red.state;
    let said = String::from_iter(red.report.failures().map(|it| &*it.1.message));
    let folder = state.base().project.relative(&state.base().project.dir).unwrap_or_default();
    let mut files = BTreeSet::new();
    for source in tests.iter().filter_map(|path| Source::parse(path, state.read(path)?)) {
        let imports = Facts::of_ties(&source).unwrap_or_default().imports;
        let python = |module: &str| {
            let stem = module.replace('.', "/");
            let top = module.split('.').next()?;
            let places = ["", "src/"]
                .map(|root| [".py", "/__init__.py"].map(|end| join(&folder, &format!("{root}{stem}{end}"))));
            let there = places.as_flattened().iter().find(|it| state.mode(it).is_some());
            there.or(said.contains(&format!("No module named '{top}")).then_some(&places[0][0])).cloned()
        };
        let script = |module: &str| {
            let path = join(&source.path, &format!("../{module}"));
            let end = source.path.rsplit('.').next()?;
            module.starts_with('.').then(|| if Language::of(&path).is_some() { path } else { format!("{path}.{end}") })
        };
        // `import a.b` is read as an import of `a` too.
        let last = imports.chunk_by(|a, b| a.at == b.at).filter_map(<[_]>::last).map(|it| &*it.module);
        match source.language.family {
            "python" => files.extend(last.filter_map(python)),
            "javascript" => files.extend(last.filter_map(script)),
            "rust" => files.extend(source.path.rsplit_once("tests/").map(|it| format!("{}src/lib.rs", it.0))),
            _ => files.extend([example.to_owned()]),
        }
    }
    files.into_iter().collect()
}

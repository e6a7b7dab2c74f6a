//! The least that a project needs before its first test can run.

use switchback_events::{Edit, Error, Result};
use switchback_runners::Spec;
use switchback_state::State;
use switchback_syntax::Language;

use super::Plan;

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

/// `tree`, with a scaffold for the plan's language if no test runner is set up.
pub(super) fn furnish(tree: &State, plan: &Plan, specs: &mut [Spec]) -> Result<State> {
    let [spec] = specs else { return Ok(tree.clone()) };
    let planned = plan.steps.iter().flat_map(|it| it.files.iter().chain(&it.tests)).map(String::as_str);
    let family = planned.chain(tree.files()).find_map(Language::of).map(|it| it.family);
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
                .hint("name the source files in the spec, as in `cart.py`, or after `Files:` in the plan"));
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
        files.extend((!files.contains(&parent)).then_some(parent));
    }
    files
}

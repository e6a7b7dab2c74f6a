//! Chooses where code goes when neither the project nor the plan says, and sets up the minimum that a first test needs.

use std::collections::BTreeSet;

use regex::Regex;
use switchback_events::{Edit, RepoPath, RepoPathBuf};
use switchback_hints::{Error, Result};
use switchback_judge::Baseline;
use switchback_languages::{Facts, LANGUAGES, Language, RedTestFile, Source};
use switchback_runners::Spec;
use switchback_state::State;

use crate::plan::PlanStep;

/// A source path that identifies the build's language: a planned file, an existing file, or a made-up one in the
/// language that `words` mention.
pub(crate) fn example(tree: &State, steps: &[PlanStep], words: &str) -> Option<RepoPathBuf> {
    let planned = steps.iter().flat_map(|step| step.files.iter().chain(&step.tests)).map(|path| RepoPath::new(path));
    let mut namings = LANGUAGES.iter().flat_map(|language| language.scaffold.named_by);
    let mut named = || namings.find(|(pattern, _)| Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(words)));
    let known = planned.chain(tree.files()).find(|path| Language::of(path).is_some()).map(RepoPath::to_owned);
    known.or_else(|| named().map(|(_, file)| (*file).into()))
}

/// `tree`, with a scaffold for the language of `example` if no test runner is set up.
pub(crate) fn add_scaffold(tree: &State, example: Option<&RepoPath>, specs: &mut [Spec]) -> Result<State> {
    let [spec] = specs else { return Ok(tree.clone()) };
    let language = example.and_then(Language::of);
    let (files, command) = match language.map(|language| (language, language.scaffold.files)) {
        _ if spec.is_set_up(tree) => return Ok(tree.clone()),
        Some((language, Ok(files))) => (files, language.scaffold.command),
        _ if !spec.argv.is_empty() => return Ok(tree.clone()),
        Some((language, Err(hint))) => {
            return Err(Error::new(format!("a new {} project needs a build file", language.title)).hint(hint));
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
        let path = dir.join(path);
        tree.mode(&path).is_none().then(|| Edit { path, range: 0..0, text: text.replace('@', &name).into() })
    };
    tree.edit(&Vec::from_iter(files.iter().filter_map(edit)))
        .map_err(|why| Error::new("cannot set the project up").cause(why))
}

/// `files`, and for each new one the file that has to declare it as a module, if any has to.
pub(crate) fn with_parents(state: &State, mut files: Vec<RepoPathBuf>) -> Vec<RepoPathBuf> {
    let parent = |path: &RepoPathBuf| {
        (Language::of(path)?.modules.declaring_files)(path).into_iter().find(|parent| state.mode(parent).is_some())
    };
    for parent in Vec::from_iter(files.iter().filter(|path| state.mode(path).is_none()).filter_map(parent)) {
        if !files.contains(&parent) {
            files.push(parent);
        }
    }
    files
}

/// The source files for a checkpoint that names none: those that its tests import, whether or not they exist yet.
/// `example` is used for a language whose imports do not name single files.
pub(crate) fn files_for(red: &Baseline, tests: &[RepoPathBuf], example: &RepoPath) -> Vec<RepoPathBuf> {
    let state = &red.state;
    let said = String::from_iter(red.report.failures().map(|(_, result)| &*result.message));
    let folder = state.base().project.relative(&state.base().project.dir).unwrap_or_default();
    let mut files = BTreeSet::new();
    for source in tests.iter().filter_map(|path| Source::parse(path, state.read(path)?)) {
        let imports = Facts::of_dependencies(&source).unwrap_or_default().imports;
        let test = RedTestFile {
            path: &source.path,
            imports: &imports,
            project: &folder,
            failures: &said,
            read: &|path| state.read(path),
        };
        files.extend((source.language.scaffold.files_under_test)(&test).unwrap_or_else(|| vec![example.into()]));
    }
    files.into_iter().collect()
}

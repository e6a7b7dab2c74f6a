//! Which suites of a monorepo a change can reach. Code in one folder can use another's only by naming it: its folder,
//! its package or one of its files. So a suite is left out only if nothing that it holds names anything affected.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use switchback_events::{RepoPath, RepoPathBuf};
use switchback_languages::LANGUAGES;
use switchback_runners::ignored::is_prose;
use switchback_state::State;

/// Strings with which code reaches a neighbouring folder without naming it.
const WILDCARDS: &[&str] = &["../*", "..\", \"*", "..', '*", "parent.glob(", "parent.rglob(", "].glob(", "].rglob("];

/// A suite's folder, or a folder that no suite holds.
#[derive(Default)]
struct ReachFolder {
    /// The names by which other code could refer to this folder.
    names: BTreeSet<String>,
    /// The names of its own files and subfolders. If its code uses one of them, it is taken to mean its own.
    own_names: BTreeSet<String>,
    /// The words in its files.
    words: BTreeSet<String>,
    reaches_anything: bool,
}

/// Returns the `suites` whose code may use, directly or indirectly, something in the folder of a `changed` file.
pub(crate) fn reached<'a>(state: &State, suites: &[&'a Path], changed: &[RepoPathBuf]) -> BTreeSet<&'a Path> {
    let home = |path: &Path| -> PathBuf {
        let suite = suites.iter().filter(|dir| path.starts_with(dir)).max();
        suite.copied().or(path.parent()).unwrap_or(Path::new("")).to_owned()
    };
    let mut parts: BTreeMap<PathBuf, ReachFolder> = BTreeMap::new();
    let is_read = |path: &&RepoPath| !is_prose(path) && !path.ends_with("switchback.toml");
    for path in state.files().filter(is_read).chain(changed.iter().map(RepoPathBuf::as_path)) {
        let dir = home(path.as_std_path());
        let part = parts.entry(dir.clone()).or_default();
        let text = switchback_text::decode(&state.read(path).unwrap_or_default());
        part.words.extend(words(&text));
        part.reaches_anything |= WILDCARDS.iter().any(|sign| text.contains(sign));
        part.own_names.extend(names_in(path.as_std_path().strip_prefix(&dir).unwrap_or(path.as_std_path())));
        part.names.extend(names_in(path.as_std_path()));
        if LANGUAGES.iter().flat_map(|language| language.manifests.names).any(|name| path.as_std_path().ends_with(name))
        {
            part.names.extend(package_name(&text));
        }
    }
    for link in state.base().entries.iter().filter(|entry| entry.listed && entry.stat.is_symlink()) {
        parts.entry(home(&link.path)).or_default().reaches_anything = true;
    }

    let mut affected: BTreeSet<_> = changed.iter().map(|path| home(path.as_std_path())).collect();
    let mut waiting: Vec<_> = affected.iter().cloned().collect();
    while let Some(dir) = waiting.pop() {
        let folder_names: BTreeSet<_> = names_in(&dir).collect();
        for (other_dir, other) in &parts {
            let shared_folders: BTreeSet<_> = names_in(other_dir).collect();
            let is_meant = |name: &String| {
                let is_foreign = folder_names.contains(name) || !other.own_names.contains(name);
                is_foreign && !shared_folders.contains(name) && other.words.contains(name)
            };
            let uses = other.reaches_anything
                || dir.starts_with(other_dir) && suites.contains(&&**other_dir)
                || parts[&dir].names.iter().any(is_meant);
            if uses && affected.insert(other_dir.clone()) {
                waiting.push(other_dir.clone());
            }
        }
    }
    suites.iter().copied().filter(|dir| affected.contains(*dir)).collect()
}

/// Splits `text` into words, with `-` replaced by `_`, since that is how package names are spelled in imports.
fn words(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|letter: char| !letter.is_alphanumeric() && !matches!(letter, '_' | '-'));
    words.filter(|word| !word.is_empty()).map(|word| word.replace('-', "_"))
}

/// Returns the first word of each component of `path`: its folders, and its file name without the extension.
fn names_in(path: &Path) -> impl Iterator<Item = String> {
    path.iter().filter_map(|part| words(&part.to_string_lossy()).next())
}

/// The last word of the name that a manifest gives its package.
fn package_name(manifest: &str) -> Option<String> {
    let json: serde_json::Value = serde_json::from_str(manifest).unwrap_or_default();
    let is_name = |line: &&str| words(line).next().is_some_and(|key| ["name", "module", "artifactId"].contains(&&*key));
    let name = json["name"].as_str().or_else(|| manifest.lines().find(is_name))?;
    words(name).filter(|word| word != "artifactId").last()
}

//! Asks for review of each dependency that is new, or whose version or source has changed.

use std::collections::BTreeSet;

use switchback_events::{Finding, RepoPath};
use switchback_languages::{Dependency, LANGUAGES};
use switchback_text as text;

use super::{Gate, GateCheck, GateStage};
use crate::change::{ChangedFile, CodeChange};

pub(super) const GATE: Gate = Gate {
    name: "dependencies",
    owns: "a new or changed dependency",
    remedy: "have a person check that it is needed, and that it is the package that it seems",
    stage: GateStage::Reading,
    check: GateCheck::Reading(check),
};

fn check(change: &CodeChange<'_>) -> Vec<Finding> {
    let read = |file: &ChangedFile| file.texts().map(|content| declared(&file.path, &content));
    let manifests: Vec<_> = change
        .files
        .iter()
        .filter(|file| !file.for_tests || file.path.ends_with(".txt"))
        .map(|file| (file, read(file)))
        .collect();
    let mut findings = Vec::new();
    for (file, [old, new]) in &manifests {
        let has_moved = |dependency: &Dependency| {
            manifests.iter().any(|(_, [old, new])| old.contains(dependency) && !new.contains(dependency))
        };
        for Dependency { name, version } in new.difference(old).filter(|dependency| !has_moved(dependency)) {
            let (message, evidence) = match old.iter().find(|known| known.name == *name) {
                Some(Dependency { version: was, .. }) => {
                    (format!("it changes the dependency {name}"), format!("from {was} to {version}"))
                }
                None => (format!("it adds the dependency {name}"), version.clone()),
            };
            findings.push(Finding::new(&file.path, line_of(file, name), message, text::cut(&evidence, 300)));
        }
    }
    let is_lock = |file: &&ChangedFile| {
        file.before.is_some()
            && LANGUAGES.iter().any(|language| language.manifests.lock_files.contains(&file.path.file_name()))
    };
    if findings.is_empty() { change.files.iter().filter(is_lock).filter_map(relocked).collect() } else { findings }
}

fn line_of(file: &ChangedFile, name: &str) -> usize {
    let [old, new] = file.texts().map(|content| content.to_lowercase().replace('_', "-"));
    let name = name.to_lowercase().replace('_', "-");
    let name = name.rsplit(':').next().unwrap_or_default();
    let old = BTreeSet::from_iter(old.lines());
    let place = |is_new: bool| new.lines().position(|line| line.contains(name) && old.contains(line) != is_new);
    place(true).or(place(false)).map_or(1, |index| index + 1)
}

/// A finding if a lock file pins something new. That can bring in different code without any manifest changing.
fn relocked(file: &ChangedFile) -> Option<Finding> {
    let [old, new] = file.texts();
    let old = BTreeSet::from_iter(old.lines().map(|line| line.trim().trim_end_matches(',')));
    let marks = ["://", "sha", "checksum", "h1:", "Classpath"];
    let is_pin =
        |line: &str| marks.iter().any(|mark| line.contains(mark)) && !old.contains(line.trim().trim_end_matches(','));
    let (at, line) = new.lines().enumerate().find(|(_, line)| is_pin(line))?;
    Some(Finding::new(
        &file.path,
        at + 1,
        "it locks other packages or versions than before",
        text::cut(line.trim(), 300),
    ))
}

fn declared(path: &RepoPath, text: &str) -> BTreeSet<Dependency> {
    LANGUAGES.iter().flat_map(|language| (language.manifests.dependencies)(path, text)).collect()
}

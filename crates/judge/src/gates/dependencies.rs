//! Asks for review of each dependency that is new, or that comes from another source. All changes of version together
//! are one note.

use std::collections::{BTreeMap, BTreeSet};

use switchback_events::{Finding, RepoPath};
use switchback_languages::{Dependency, DependencyKind, LANGUAGES};
use switchback_text as text;

use super::{Gate, GateCheck, GateStage};
use crate::change::{ChangedFile, CodeChange};

pub(super) const GATE: Gate = Gate {
    name: "dependencies",
    owns: "a new dependency, or one from another source",
    remedy: "have a person check that it is needed, and that it is the package that it seems",
    stage: GateStage::Reading,
    check: GateCheck::Reading(check),
};

/// One dependency in one file.
struct Entry<'a> {
    file: &'a ChangedFile,
    dependency: Dependency,
}

/// All that the changed files say about one package. In each list, declarations come before locks.
#[derive(Default)]
struct Package<'a> {
    old: Vec<Entry<'a>>,
    new: Vec<Entry<'a>>,
}

/// A package's language and normalized name.
type PackageKey = (&'static str, String);

fn check(change: &CodeChange<'_>) -> Vec<Finding> {
    let packages = packages(change);
    let old_entries = packages.values().flat_map(|package| &package.old);
    let known_sources: BTreeSet<_> = old_entries.map(|entry| entry.dependency.source.as_str()).chain([""]).collect();
    let mut findings = Vec::new();
    let mut reported_sources = BTreeSet::new();
    let mut bumped = Vec::new();
    let mut newly_locked = Vec::new();
    for package in packages.values() {
        if let Some(entry) = package.added() {
            let Dependency { name, version, source, .. } = &entry.dependency;
            let evidence = if version.is_empty() { source } else { version };
            findings.push(entry.finding(format!("it adds the dependency {name}"), evidence));
        } else if let Some(entry) = package.with_other_source(&known_sources) {
            // A lock file that moves to another registry says so for each of its packages.
            if reported_sources.insert(&entry.dependency.source) || entry.dependency.kind != DependencyKind::Locked {
                findings.push(package.source_finding(entry));
            }
        } else if let Some(entry) = package.with_other_content() {
            let Dependency { name, version, checksum, .. } = &entry.dependency;
            findings.push(entry.finding(format!("it locks other content for {name} {version}"), checksum));
        } else if package.old.is_empty() {
            newly_locked.extend(package.new.first().filter(|entry| entry.is_new_in_old_lock()));
        } else {
            bumped.extend(package.bump());
        }
    }
    // A new version or a new dependency brings its own dependencies with it. With neither, nothing explains them.
    if findings.is_empty() && bumped.is_empty() && !packages.values().any(Package::is_redeclared) {
        let names = text::list(newly_locked.iter().map(|entry| &entry.dependency.name));
        findings
            .extend(newly_locked.first().map(|entry| entry.finding("it locks packages that nothing asks for", &names)));
    }
    findings.extend(bump_note(bumped));
    findings
}

fn packages<'a>(change: &'a CodeChange<'_>) -> BTreeMap<PackageKey, Package<'a>> {
    let mut packages = BTreeMap::<_, Package<'_>>::new();
    for file in change.files.iter().filter(|file| !file.for_tests || file.path.ends_with(".txt")) {
        let [old, new] = file.texts().map(|content| listed(&file.path, &content));
        for (key, dependency) in old {
            packages.entry(key).or_default().old.push(Entry { file, dependency });
        }
        for (key, dependency) in new {
            packages.entry(key).or_default().new.push(Entry { file, dependency });
        }
    }
    for package in packages.values_mut() {
        package.old.sort_by_key(|entry| entry.dependency.kind == DependencyKind::Locked);
        package.new.sort_by_key(|entry| entry.dependency.kind == DependencyKind::Locked);
    }
    packages
}

/// The dependencies that a file declares or locks.
pub(super) fn listed(path: &RepoPath, content: &str) -> Vec<(PackageKey, Dependency)> {
    let mut listed = Vec::new();
    for language in LANGUAGES {
        let dependencies = (language.manifests.dependencies)(path, content).into_iter();
        listed.extend(dependencies.map(|dependency| ((language.name, normalized(&dependency.name)), dependency)));
    }
    listed
}

fn normalized(name: &str) -> String {
    name.to_lowercase().replace('_', "-")
}

impl<'a> Package<'a> {
    /// The first declaration of a package that was not used before.
    fn added(&self) -> Option<&Entry<'a>> {
        self.new.first().filter(|entry| self.old.is_empty() && entry.dependency.kind == DependencyKind::Declared)
    }

    /// Whether a manifest has started to ask for a package, or has stopped.
    fn is_redeclared(&self) -> bool {
        let count = |entries: &[Entry<'_>]| {
            entries.iter().filter(|entry| entry.dependency.kind != DependencyKind::Locked).count()
        };
        count(&self.old) != count(&self.new)
    }

    fn with_other_source(&self, known_sources: &BTreeSet<&str>) -> Option<&Entry<'a>> {
        let is_own = |entries: &[Entry<'_>]| entries.iter().any(|entry| entry.dependency.kind == DependencyKind::Own);
        if self.old.is_empty() {
            let is_foreign = |entry: &&Entry<'_>| {
                let source = entry.dependency.source.as_str();
                !known_sources.contains(source) && (source.contains("://") || entry.is_new_in_old_lock())
            };
            return self.new.iter().find(is_foreign).filter(|_| !is_own(&self.new));
        }
        let is_known = |entry: &&Entry<'_>| {
            self.old.iter().any(|old| old.dependency.source == entry.dependency.source)
                || is_own(&self.old) && entry.dependency.kind == DependencyKind::Own
        };
        // A first lock file only writes down, in its own way, what the manifest already said.
        let is_comparable =
            |entry: &&Entry<'_>| entry.dependency.kind != DependencyKind::Locked || entry.file.before.is_some();
        self.new.iter().filter(is_comparable).find(|entry| !is_known(entry))
    }

    fn source_finding(&self, entry: &Entry<'_>) -> Finding {
        let shown = |entry: Option<&Entry<'_>>| match entry.map(|entry| entry.dependency.source.as_str()) {
            None | Some("") => "the usual registry".to_owned(),
            Some(source) => source.to_owned(),
        };
        let evidence = format!("from {} to {}", shown(self.old.first()), shown(Some(entry)));
        entry.finding(format!("it changes the source of the dependency {}", entry.dependency.name), &evidence)
    }

    /// An entry whose version is as it was, but whose hash is not. A published version never changes.
    fn with_other_content(&self) -> Option<&Entry<'a>> {
        let algorithm = |checksum: &str| checksum.split_once(['-', ':']).map(|(name, _)| name.to_owned());
        self.new.iter().find(|entry| {
            let new = &entry.dependency;
            let old = self.old.iter().map(|old| &old.dependency);
            let hashes: Vec<_> = old
                .filter(|old| old.version == new.version && !old.checksum.is_empty() && !new.checksum.is_empty())
                .filter(|old| algorithm(&old.checksum) == algorithm(&new.checksum) && new.source.is_empty())
                .map(|old| &old.checksum)
                .collect();
            !hashes.is_empty() && !hashes.contains(&&new.checksum)
        })
    }

    /// An entry with a version that its file did not have, and the version that it had.
    fn bump(&self) -> Option<(&Entry<'a>, &str)> {
        self.new.iter().filter(|entry| entry.dependency.kind != DependencyKind::Own).find_map(|entry| {
            let in_file = self.old.iter().filter(|old| old.file.path == entry.file.path);
            let mut versions: Vec<_> = in_file.map(|old| old.dependency.version.as_str()).collect();
            if versions.is_empty() {
                versions.extend(self.old.iter().map(|old| old.dependency.version.as_str()));
            }
            let was = versions.first().filter(|_| !versions.contains(&entry.dependency.version.as_str()))?;
            Some((entry, *was))
        })
    }
}

fn bump_note(mut bumped: Vec<(&Entry<'_>, &str)>) -> Option<Finding> {
    bumped.sort_by_key(|(entry, _)| entry.dependency.kind);
    let (first, _) = bumped.first()?;
    let message = match bumped.len() {
        1 => format!("it changes the version of {}", first.dependency.name),
        count => format!("it changes the versions of {count} dependencies"),
    };
    let each = bumped
        .iter()
        .map(|(entry, was)| format!("{} from {was} to {}", entry.dependency.name, entry.dependency.version));
    let note = first.finding(message, &text::list_truncated(each));
    Some(note.with_remedy("read the release notes of the new versions").noting())
}

impl Entry<'_> {
    fn is_new_in_old_lock(&self) -> bool {
        self.dependency.kind == DependencyKind::Locked && self.file.before.is_some()
    }

    fn finding(&self, message: impl Into<String>, evidence: &str) -> Finding {
        Finding::new(&self.file.path, self.line(), message, text::cut(evidence, 300))
    }

    fn line(&self) -> usize {
        let [old, new] = self.file.texts().map(|content| normalized(&content));
        let name = normalized(&self.dependency.name);
        let name = name.rsplit(':').next().unwrap_or_default();
        let old = BTreeSet::from_iter(old.lines());
        let place = |is_new: bool| new.lines().position(|line| line.contains(name) && old.contains(line) != is_new);
        place(true).or(place(false)).map_or(1, |index| index + 1)
    }
}

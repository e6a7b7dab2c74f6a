//! A change as the architecture rules see it. A change is not blamed for debt that it only moved.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, OnceLock};

use switchback_events::{Finding, RepoPath, Severity};
use switchback_languages::{Facts, FileMeasures, LANGUAGES, Language, Source};
use switchback_perception::{Edge, ImportKind, ImportTarget, Structure, StructureCache};
use switchback_state::State;
use switchback_text as text;

use crate::{ArchitectureRules, RuleCheck, unread};

/// The imports and measures of a project before and after a change. Each side is read when it is first needed.
pub struct StructureDiff<'a> {
    /// The change. `None` if there is no base, in which case all debt counts as new.
    pub(crate) change: Option<SourceChange<'a>>,
    pub(crate) state: &'a State,
    pub(crate) rules: ArchitectureRules<'a>,
    cache: &'a StructureCache,
    sides: [OnceLock<Arc<Structure>>; 2],
    imports_changed: OnceLock<bool>,
    gaps: OnceLock<Vec<String>>,
    /// For each changed file, the other files of the base that its new lines come from.
    origins: OnceLock<HashMap<&'a RepoPath, Vec<&'a RepoPath>>>,
}

/// The base, and the files that a change touches.
pub struct SourceChange<'a> {
    pub before: &'a State,
    pub files: Vec<FilePair<'a>>,
}

/// A file before and after the change. A side is `None` if the file does not exist there.
pub struct FilePair<'a> {
    pub path: &'a RepoPath,
    pub before: Option<FileSide<'a>>,
    pub after: Option<FileSide<'a>>,
}

#[derive(Clone, Copy)]
pub struct FileSide<'a> {
    pub bytes: &'a [u8],
    /// The parsed file. `None` if no language can parse it.
    pub source: Option<&'a Source>,
}

/// A chain of imports that breaks a rule.
pub(crate) struct Breach<'s> {
    /// Each file in the chain, with the import that leads on from it. Never empty.
    pub(crate) chain: Vec<(u32, &'s Edge)>,
    pub(crate) rule: String,
    pub(crate) severity: Severity,
}

pub(crate) type FindBreaches = for<'s> fn(ArchitectureRules<'_>, &'s Structure) -> Vec<Breach<'s>>;

impl<'a> StructureDiff<'a> {
    pub fn new(
        change: Option<SourceChange<'a>>,
        state: &'a State,
        rules: ArchitectureRules<'a>,
        cache: &'a StructureCache,
    ) -> Self {
        Self {
            change,
            state,
            rules,
            cache,
            sides: Default::default(),
            imports_changed: Default::default(),
            gaps: Default::default(),
            origins: Default::default(),
        }
    }

    pub(crate) fn after(&self) -> &Structure {
        self.sides[1].get_or_init(|| self.rules.structure(self.cache, self.state))
    }

    pub(crate) fn before(&self) -> Option<&Structure> {
        self.change
            .as_ref()
            .map(|change| &**self.sides[0].get_or_init(|| self.rules.structure(self.cache, change.before)))
    }

    /// The files of one side that the change touches.
    pub(crate) fn changed(&self, side: &Structure) -> Vec<u32> {
        match &self.change {
            Some(change) => change.files.iter().filter_map(|file| side.file(file.path)).collect(),
            None => side.files().collect(),
        }
    }

    /// Whether any import may have been added or removed. If not, the rest of the repository need not be read.
    pub(crate) fn imports_changed(&self) -> bool {
        let changes_imports = |file: &FilePair<'_>| {
            let imports =
                |side: Option<FileSide<'_>>| Some(Facts::of_dependencies(side?.source?)?.dependency_hash(file.path));
            if Language::of(file.path).is_some() {
                !self.rules.is_unread(file.path) && imports(file.before) != imports(file.after)
            } else {
                file.path.ends_with(".json")
                    || LANGUAGES.iter().any(|language| (language.modules.is_layout_file)(file.path))
            }
        };
        *self
            .imports_changed
            .get_or_init(|| self.change.as_ref().is_none_or(|change| change.files.iter().any(changes_imports)))
    }

    /// The base's paths for the code that is now at `path`: that same path, and those that code has moved from.
    pub fn origins<'s>(&'s self, path: &'s RepoPath) -> impl Iterator<Item = &'s RepoPath> {
        let all = self.origins.get_or_init(|| self.change.as_ref().map(origins).unwrap_or_default());
        [path].into_iter().chain(all.get(path).into_iter().flatten().copied())
    }

    /// A finding for each breach that the base does not have.
    pub(crate) fn new_breaches(&self, of: FindBreaches) -> Vec<Finding> {
        let mut breaches = if self.imports_changed() { of(self.rules, self.after()) } else { Vec::new() };
        if let Some(before) = breaches.first().and_then(|_| self.before()) {
            let old = of(self.rules, before);
            let old: HashSet<_> = old.iter().map(|breach| (breach.first_step(before), &breach.rule)).collect();
            breaches.retain(|breach| {
                let (from, to) = breach.first_step(self.after());
                !self.origins(from).any(|from| self.origins(to).any(|to| old.contains(&((from, to), &breach.rule))))
            });
        }
        let mut places = HashSet::new();
        breaches.sort_by_key(|breach| breach.chain.len());
        let finding = |breach: &Breach<'_>| {
            let from = breach.first_step(self.after()).0;
            let to = name(self.after(), breach.chain[breach.chain.len() - 1].1);
            let verb = if breach.chain.len() > 1 { "depends on" } else { "imports" };
            let mut finding = self.finding(&breach.chain, format!("{from} {verb} {to}, {}", breach.rule));
            finding.severity = breach.severity;
            // One import can complete the chains of many files, or bring in all the files of a package.
            let target =
                breach.chain[0].1.file().filter(|_| breach.chain.len() == 1).map(|file| self.after().unit(file));
            places.insert((finding.path.clone(), finding.line, target, breach.rule.clone())).then_some(finding)
        };
        breaches.iter().filter_map(finding).collect()
    }

    /// Runs the check of a rule that follows imports, if `is_set`. The result also lists what could not be followed.
    pub(crate) fn check_imports(&self, is_set: bool, findings: impl FnOnce() -> Vec<Finding>) -> RuleCheck {
        let mut check = RuleCheck::if_set(is_set, findings);
        if is_set {
            check.unchecked.extend(self.gaps.get_or_init(|| unread::gaps(self)).iter().cloned());
        }
        check
    }

    /// Whether the base has this import too.
    pub(crate) fn is_old(&self, from: u32, edge: &Edge) -> bool {
        let Some(before) = self.before() else { return false };
        let is_alike = |old: &Edge| {
            old.kind == edge.kind && self.origins(name(self.after(), edge)).any(|to| to == name(before, old))
        };
        self.origins(self.after().path(from))
            .filter_map(|origin| before.file(origin))
            .any(|file| before.edges(file).iter().any(is_alike))
    }

    /// A finding for a chain of imports, placed at the first one that is new.
    pub(crate) fn finding(&self, chain: &[(u32, &Edge)], message: String) -> Finding {
        let after = self.after();
        let (file, edge) = chain.iter().find(|(from, edge)| !self.is_old(*from, edge)).unwrap_or(&chain[0]);
        let steps = chain.iter().map(|(from, edge)| format!("{} imports {}", after.path(*from), name(after, edge)));
        Finding::new(after.path(*file), edge.line as usize, message, steps.collect::<Vec<_>>().join("\n")).rejecting()
    }
}

impl Breach<'_> {
    pub(crate) fn first_step<'s>(&'s self, structure: &'s Structure) -> (&'s RepoPath, &'s RepoPath) {
        (structure.path(self.chain[0].0), name(structure, self.chain[0].1))
    }
}

/// What an import leads to: a file's path, or in its place the name of a package from outside.
fn name<'s>(structure: &'s Structure, edge: &'s Edge) -> &'s RepoPath {
    match &edge.to {
        ImportTarget::File(file) => structure.path(*file),
        ImportTarget::Outside(name) => RepoPath::new(name),
    }
}

/// The shortest chain for each import in `sources` that is a goal or leads to one. A chain passes only through the
/// files in `open`.
pub(crate) fn chains<'s>(
    structure: &'s Structure,
    sources: &[u32],
    open: &[u32],
    is_goal: &dyn Fn(&Edge) -> bool,
) -> Vec<Vec<(u32, &'s Edge)>> {
    let mut next = HashMap::new();
    let mut queue = VecDeque::new();
    let mut users = HashMap::<u32, Vec<_>>::new();
    for &file in open {
        for edge in
            structure.edges(file).iter().filter(|edge| matches!(edge.kind, ImportKind::Plain | ImportKind::Types))
        {
            if is_goal(edge) && !next.contains_key(&file) {
                next.insert(file, edge);
                queue.push_back(file);
            }
            if let Some(to) = edge.file() {
                users.entry(to).or_default().push((file, edge));
            }
        }
    }
    while let Some(reached) = queue.pop_front() {
        for (file, edge) in users.remove(&reached).unwrap_or_default() {
            if let Entry::Vacant(entry) = next.entry(file) {
                entry.insert(edge);
                queue.push_back(file);
            }
        }
    }
    let onward = |(_, edge): &(u32, &Edge)| edge.file().and_then(|to| Some((to, *next.get(&to)?)));
    let firsts = sources.iter().flat_map(|&file| structure.edges(file).iter().map(move |edge| (file, edge)));
    let firsts = firsts
        .filter(|step @ (_, edge)| is_goal(edge) || edge.kind != ImportKind::ThroughReexport && onward(step).is_some());
    firsts.map(|first| std::iter::successors(Some(first), onward).collect()).collect()
}

/// For each changed file, the files that its code has moved from. A file is an origin if a function moved from it, or
/// if the moved lines are at least half of what it lost or half of what the other file gained.
fn origins<'a>(change: &SourceChange<'a>) -> HashMap<&'a RepoPath, Vec<&'a RepoPath>> {
    #[derive(Clone, Copy, PartialEq, Eq, Hash)]
    enum Mark<'t> {
        Line(&'t str),
        Function(u64),
    }
    let texts: Vec<_> = change
        .files
        .iter()
        .map(|file| [file.before, file.after].map(|side| side.map(|side| text::decode(side.bytes)).unwrap_or_default()))
        .collect();
    let mut moves: Vec<[HashSet<Mark<'_>>; 2]> = Vec::new();
    for (file, texts) in change.files.iter().zip(&texts) {
        let [old, new] = [(&file.before, &texts[0]), (&file.after, &texts[1])].map(|(version, text)| {
            // Count the file's name as a line, since that may be all that a short file keeps when it moves.
            let name = version.as_ref().and_then(|_| file.path.rsplit('/').next());
            let lines = text.lines().map(str::trim).filter(|line| line.len() > 3).chain(name).map(Mark::Line);
            let functions =
                version.iter().filter_map(|side| side.source).flat_map(|source| FileMeasures::of(source).functions);
            HashSet::from_iter(lines.chain(
                functions.filter(|function| function.rows.len() > 3).map(|function| Mark::Function(function.shape)),
            ))
        });
        moves.push([&old - &new, &new - &old]);
    }
    let mut losers = HashMap::<_, Vec<usize>>::new();
    for (at, [lost, _]) in moves.iter().enumerate() {
        for mark in lost.iter() {
            losers.entry(mark).or_default().push(at);
        }
    }
    let mut origins = HashMap::new();
    for (file, [_, gained]) in change.files.iter().zip(&moves) {
        let mut shared = HashMap::<usize, usize>::new();
        for mark in gained {
            let weight = if let Mark::Line(_) = mark { 1 } else { gained.len() };
            for at in losers.get(mark).into_iter().flatten() {
                *shared.entry(*at).or_default() += weight;
            }
        }
        shared.retain(|at, count| *count * 2 >= gained.len().min(moves[*at][0].len()));
        origins.insert(file.path, shared.into_keys().map(|at| change.files[at].path).collect());
    }
    origins
}

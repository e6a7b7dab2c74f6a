//! A change as the architecture sees it. Debt that the change only moved is not the change's.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, OnceLock};

use switchback_events::Finding;
use switchback_languages::{Facts, FileMeasures, LANGUAGES, Language};
use switchback_perception::{Edge, ImportKind, ImportTarget, Structure, StructureCache};
use switchback_state::State;

use crate::case::GateOutput;
use crate::change::{ChangedFile, CodeChange, ParsedFile};
use crate::{Architecture, Rules, TestLayout, unread};

pub(crate) struct StructureDiff<'a> {
    /// `None` if there is no base, so that all debt is new.
    pub(crate) change: Option<&'a CodeChange<'a>>,
    pub(crate) state: &'a State,
    pub(crate) architecture_rules: ArchitectureRules<'a>,
    survey: &'a StructureCache,
    sides: [OnceLock<Arc<Structure>>; 2],
    imports_changed: OnceLock<bool>,
    gaps: OnceLock<Vec<String>>,
    /// For each changed file, the other files of the base that its new lines come from.
    origins: OnceLock<HashMap<&'a str, Vec<&'a str>>>,
}

/// The rules of one project's architecture.
#[derive(Clone, Copy)]
pub struct ArchitectureRules<'a> {
    pub rules: &'a Rules,
    pub test_layout: &'a TestLayout,
}

/// A chain of imports that breaks a rule.
pub(crate) struct Breach<'s> {
    /// Each file with its import. It is not empty.
    pub(crate) chain: Vec<(u32, &'s Edge)>,
    pub(crate) rule: String,
}

/// Whether a piece of debt after the change is one from before it.
pub(crate) type Matcher<'a, T> = &'a dyn Fn(&T, &T) -> bool;

pub(crate) type FindBreaches = for<'s> fn(ArchitectureRules<'_>, &'s Structure) -> Vec<Breach<'s>>;

impl<'a> ArchitectureRules<'a> {
    pub fn architecture(self) -> &'a Architecture {
        static NONE: OnceLock<Architecture> = OnceLock::new();
        self.rules.architecture.as_ref().unwrap_or_else(|| NONE.get_or_init(Architecture::default))
    }

    /// Whether a file is a test, or is excluded.
    pub fn is_unread(self, path: &str) -> bool {
        self.test_layout.is_for_tests(path) || self.architecture().exclude.matches(self.test_layout.local(path))
    }

    pub fn structure(self, survey: &StructureCache, state: &State) -> Arc<Structure> {
        survey.of(state, &|path| self.is_unread(path))
    }

    /// A file's path as patterns have it.
    pub fn local(self, structure: &Structure, file: u32) -> &str {
        self.test_layout.local(structure.path(file))
    }
}

impl<'a> StructureDiff<'a> {
    pub(crate) fn new(
        change: Option<&'a CodeChange<'a>>,
        state: &'a State,
        architecture_rules: ArchitectureRules<'a>,
        survey: &'a StructureCache,
    ) -> Self {
        Self {
            change,
            state,
            architecture_rules,
            survey,
            sides: Default::default(),
            imports_changed: Default::default(),
            gaps: Default::default(),
            origins: Default::default(),
        }
    }

    pub(crate) fn after(&self) -> &Structure {
        self.sides[1].get_or_init(|| self.architecture_rules.structure(self.survey, self.state))
    }

    pub(crate) fn before(&self) -> Option<&Structure> {
        self.change.map(|it| &**self.sides[0].get_or_init(|| self.architecture_rules.structure(self.survey, it.before)))
    }

    /// The files of one side that the change touches.
    pub(crate) fn changed(&self, side: &Structure) -> Vec<u32> {
        match self.change {
            Some(change) => change.files.iter().filter_map(|it| side.file(&it.path)).collect(),
            None => side.files().collect(),
        }
    }

    /// Whether any import may have come or gone. If not, the rest of the repository need not be read.
    pub(crate) fn imports_changed(&self) -> bool {
        let reties = |file: &ChangedFile| {
            let ties = |code: Option<&ParsedFile>| Some(Facts::of_ties(&code?.source)?.ties(&file.path));
            match Language::of(&file.path) {
                Some(_) => {
                    !self.architecture_rules.is_unread(&file.path) && ties(file.old_code()) != ties(file.new_code())
                }
                None => {
                    file.path.ends_with(".json")
                        || LANGUAGES.iter().any(|language| (language.modules.is_layout_file)(&file.path))
                }
            }
        };
        *self.imports_changed.get_or_init(|| self.change.is_none_or(|it| it.files.iter().any(reties)))
    }

    /// The paths in the base of what is now at `path`: that one, and those that code has moved from.
    pub(crate) fn origins<'s>(&'s self, path: &'s str) -> impl Iterator<Item = &'s str> {
        let all = self.origins.get_or_init(|| self.change.map(origins).unwrap_or_default());
        [path].into_iter().chain(all.get(path).into_iter().flatten().copied())
    }

    /// A finding for each breach that the base does not have.
    pub(crate) fn new_breaches(&self, of: FindBreaches) -> Vec<Finding> {
        let mut breaches = if self.imports_changed() { of(self.architecture_rules, self.after()) } else { Vec::new() };
        if let Some(before) = breaches.first().and_then(|_| self.before()) {
            let old = of(self.architecture_rules, before);
            let old: HashSet<_> = old.iter().map(|it| (it.first_step(before), &it.rule)).collect();
            breaches.retain(|it| {
                let (from, to) = it.first_step(self.after());
                !self.origins(from).any(|from| self.origins(to).any(|to| old.contains(&((from, to), &it.rule))))
            });
        }
        let mut places = HashSet::new();
        breaches.sort_by_key(|it| it.chain.len());
        let finding = |it: &Breach<'_>| {
            let from = it.first_step(self.after()).0;
            let to = name(self.after(), it.chain[it.chain.len() - 1].1);
            let verb = if it.chain.len() > 1 { "depends on" } else { "imports" };
            let finding = self.finding(&it.chain, format!("{from} {verb} {to}, {}", it.rule));
            // One import can complete the chains of many files, or bring in all the files of a package.
            let target = it.chain[0].1.file().filter(|_| it.chain.len() == 1).map(|it| self.after().unit(it));
            places.insert((finding.path.clone(), finding.line, target, it.rule.clone())).then_some(finding)
        };
        breaches.iter().filter_map(finding).collect()
    }

    /// The ruling of a gate that follows imports, if it `is_set` up. It names what could not be followed.
    pub(crate) fn ruling_on_imports(&self, is_set: bool, findings: impl FnOnce() -> Vec<Finding>) -> GateOutput {
        let mut gate_output = GateOutput::if_set(is_set, findings);
        if is_set {
            gate_output.unchecked.extend(self.gaps.get_or_init(|| unread::gaps(self)).iter().cloned());
        }
        gate_output
    }

    /// Whether the base has this import too.
    pub(crate) fn is_old(&self, from: u32, edge: &Edge) -> bool {
        let Some(before) = self.before() else { return false };
        let is_alike = |old: &Edge| {
            old.tie == edge.tie && self.origins(name(self.after(), edge)).any(|to| to == name(before, old))
        };
        self.origins(self.after().path(from))
            .filter_map(|it| before.file(it))
            .any(|it| before.edges(it).iter().any(is_alike))
    }

    /// It stands at the first import of the chain that is new.
    pub(crate) fn finding(&self, chain: &[(u32, &Edge)], message: String) -> Finding {
        let after = self.after();
        let (file, edge) = chain.iter().find(|(from, edge)| !self.is_old(*from, edge)).unwrap_or(&chain[0]);
        let steps = chain.iter().map(|(from, edge)| format!("{} imports {}", after.path(*from), name(after, edge)));
        Finding::new(after.path(*file), edge.line as usize, message, steps.collect::<Vec<_>>().join("\n")).rejecting()
    }
}

impl Breach<'_> {
    pub(crate) fn first_step<'s>(&'s self, structure: &'s Structure) -> (&'s str, &'s str) {
        (structure.path(self.chain[0].0), name(structure, self.chain[0].1))
    }
}

fn name<'s>(structure: &'s Structure, edge: &'s Edge) -> &'s str {
    match &edge.to {
        ImportTarget::File(file) => structure.path(*file),
        ImportTarget::Outside(name) => name,
    }
}

/// For each import of a file of `sources` that is a goal or leads to one, the shortest chain. It passes only through
/// files that are `open`.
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
        for edge in structure.edges(file).iter().filter(|it| matches!(it.tie, ImportKind::Plain | ImportKind::Types)) {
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
            next.entry(file).or_insert_with(|| (queue.push_back(file), edge).1);
        }
    }
    let onward = |(_, edge): &(u32, &Edge)| edge.file().and_then(|to| Some((to, *next.get(&to)?)));
    let firsts = sources.iter().flat_map(|&file| structure.edges(file).iter().map(move |edge| (file, edge)));
    let firsts = firsts.filter(|it| is_goal(it.1) || it.1.tie != ImportKind::Behind && onward(it).is_some());
    firsts.map(|first| std::iter::successors(Some(first), onward).collect()).collect()
}

/// A file comes from another if it has taken a function from it, or if half of what the one lost, or half of what the
/// other gained, is the same lines.
fn origins<'a>(change: &'a CodeChange<'a>) -> HashMap<&'a str, Vec<&'a str>> {
    #[derive(Clone, Copy, PartialEq, Eq, Hash)]
    enum Mark<'t> {
        Line(&'t str),
        Function(u64),
    }
    let texts: Vec<_> = change.files.iter().map(ChangedFile::texts).collect();
    let mut moves: Vec<[HashSet<Mark<'_>>; 2]> = Vec::new();
    for (file, texts) in change.files.iter().zip(&texts) {
        let [old, new] = [(&file.before, &texts[0]), (&file.after, &texts[1])].map(|(version, text)| {
            // Its name is all that a short file may keep.
            let name = version.as_ref().and_then(|_| file.path.rsplit('/').next());
            let lines = text.lines().map(str::trim).filter(|it| it.len() > 3).chain(name).map(Mark::Line);
            let functions =
                version.iter().flat_map(|it| &it.code).flat_map(|it| FileMeasures::of(&it.source).functions);
            HashSet::from_iter(lines.chain(functions.filter(|it| it.rows.len() > 3).map(|it| Mark::Function(it.shape))))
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
        origins.insert(&*file.path, shared.into_keys().map(|at| &*change.files[at].path).collect());
    }
    origins
}

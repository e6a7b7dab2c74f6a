//! Chooses the functions through which a change is called.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use switchback_behaviour::{Function, Version};
use switchback_events::Edit;
use switchback_instrument::ProbedState;
use switchback_languages::{Lexeme, Node, NodeKind, ParameterKind, Tag, Target, Token, Value};

use crate::change::{ChangedFile, CodeChange, ParsedFile};
use crate::probed::{Observation, ProbedFile, changed_steps};
use crate::readers::{is_setting, may_import, readers};

/// The most functions of one change that are called.
const MOST_ENTRIES: usize = 60;
/// How many callers up to look for a function that can be called, and how many to take at each level.
const CALLER_LEVELS: usize = 3;
const MOST_CALLERS: usize = 4;
const MOST_FALLBACKS: usize = 2;
const MOST_SIBLINGS: usize = 12;
const MOST_BORROWED: usize = 30;

/// A function that can be called, and whose behaviour the change may have altered.
pub(crate) struct Entry<'a> {
    pub(crate) file: &'a ChangedFile,
    pub(crate) new: Version<'a>,
    /// `None` if the base has no such function, or one that takes other arguments.
    pub(crate) old: Option<Version<'a>>,
    /// The changed definitions that this function stands for: itself, constants that it reads, and functions that can
    /// only be called through it.
    pub(crate) changed: Vec<Redefinition<'a>>,
    /// For an unchanged caller, the number of the entry that it leads to. It is only called if that one's own calls
    /// are guesses or do not get to the change.
    pub(crate) leads_to: Option<usize>,
}

/// A definition as the base has it, and as the change does.
#[derive(Clone, Copy)]
pub(crate) struct Redefinition<'a> {
    pub(crate) file: &'a ChangedFile,
    pub(crate) old: &'a Node,
    pub(crate) new: &'a Node,
}

impl PartialEq for Redefinition<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.new, other.new)
    }
}

impl Redefinition<'_> {
    /// The literals in the definition, on the base and with the change.
    fn literals(&self) -> [Vec<Token>; 2] {
        [(self.file.old_code(), self.old), (self.file.new_code(), self.new)]
            .map(|(code, node)| code.map_or(Vec::new(), |code| code.constants(code.within(node.range.clone()))))
    }
}

/// The entries of a change. An entry's index is its function's number.
pub(crate) struct Entries<'a> {
    pub(crate) all: Vec<Entry<'a>>,
    /// Functions that share parameters with an entry. They are not called, but show what tests pass for those. Their
    /// numbers follow the entries'.
    siblings: Vec<Version<'a>>,
    /// The symbols of the changed functions that no entry stands for.
    pub(crate) uncallable: Vec<&'a str>,
    /// The same for constants.
    pub(crate) unread: Vec<&'a str>,
}

impl<'a> Entries<'a> {
    pub(crate) fn of(change: &'a CodeChange<'_>) -> Self {
        let mut entries = Self { all: Vec::new(), siblings: Vec::new(), uncallable: Vec::new(), unread: Vec::new() };
        let mut constants = Vec::new();
        for redefinition in sources(change).flat_map(|(file, _)| redefinitions(file)) {
            let Redefinition { file, new, .. } = redefinition;
            if is_setting(new) {
                constants.push((redefinition, entries.add(file, new, redefinition, CALLER_LEVELS)));
            } else if new.kind == NodeKind::Function && !entries.add(file, new, redefinition, CALLER_LEVELS) {
                entries.uncallable.push(&new.symbol);
            }
        }
        for (constant, is_read) in constants {
            if !is_read && !entries.add_readers(change, constant) {
                entries.unread.push(&constant.new.symbol);
            }
        }
        // A function with no counterpart can still be seen to single out what its tests pass.
        for edited in change.edited().into_iter().filter(|it| !change.test_layout.is_configuration(&it.file.path)) {
            let is_known = entries.all.iter().any(|entry| std::ptr::eq(entry.new.node, edited.node));
            if let Some(new) = Version::new(edited.code, edited.node).filter(|_| !is_known && entries.has_room()) {
                entries.all.push(Entry { file: edited.file, new, old: None, changed: Vec::new(), leads_to: None });
            }
        }
        for sibling in entries.all.iter().filter_map(|entry| entry.old.as_ref().map(|_| siblings(&entry.new))).flatten()
        {
            let mut known = entries.all.iter().map(|entry| &entry.new).chain(&entries.siblings);
            if entries.siblings.len() < MOST_ENTRIES && !known.any(|known| std::ptr::eq(known.node, sibling.node)) {
                entries.siblings.push(sibling);
            }
        }
        for number in 0..entries.all.len() {
            entries.add_fallbacks(number);
        }
        entries
    }

    /// Makes the functions of other files that read a constant stand for it. Returns whether any can.
    fn add_readers(&mut self, change: &'a CodeChange<'_>, constant: Redefinition<'a>) -> bool {
        let mut is_added = false;
        for (file, code) in probed_files(change).filter(|(file, _)| file.path != constant.file.path) {
            if may_import(&file.path, &code.source.slice(0..code.source.bytes.len()), &constant.file.path) {
                for user in users(code, constant.new) {
                    is_added |= self.add(file, user, constant, CALLER_LEVELS - 1);
                }
            }
        }
        for entry in self.all.iter_mut().filter(|entry| entry.changed.contains(&constant)) {
            for (version, literals) in entry.old.iter_mut().chain([&mut entry.new]).zip(constant.literals()) {
                version.imported.extend(literals);
            }
        }
        is_added
    }

    /// Adds the outermost callers of an entry in its file. Their arguments tend to be plainer than a helper's.
    fn add_fallbacks(&mut self, number: usize) {
        let entry = &self.all[number];
        let Some((old, code)) = entry.file.old_code().zip(entry.file.new_code()) else { return };
        let (file, changed) = (entry.file, entry.changed.clone());
        let mut callers = vec![entry.new.node];
        for _ in 0..CALLER_LEVELS {
            for user in callers.clone().into_iter().flat_map(|node| users(code, node)) {
                if !callers.contains(&user) {
                    callers.push(user);
                }
            }
        }
        callers.retain(|node| !changed.is_empty() && self.all.iter().all(|entry| !std::ptr::eq(entry.new.node, *node)));
        for [old, new] in callers.into_iter().rev().filter_map(|node| versions(old, code, node)).take(MOST_FALLBACKS) {
            if self.has_room() {
                self.siblings.retain(|sibling| !std::ptr::eq(sibling.node, new.node));
                self.all.push(Entry { file, new, old: Some(old), changed: changed.clone(), leads_to: Some(number) });
            }
        }
    }

    /// For each of an entry's parameters, the values that tests have passed to its siblings for the same.
    pub(crate) fn borrowed(&self, entry: &Entry<'_>, observation: &Observation) -> Vec<Vec<Value>> {
        let own = entry.old.as_ref().unwrap_or(&entry.new);
        let all = || self.all.iter().map(|entry| &entry.new).chain(&self.siblings).enumerate();
        let values = |index: usize| {
            let mut values = Vec::new();
            for (number, other) in
                all().filter(|(_, other)| std::ptr::eq(other.code, entry.new.code) && other.node != entry.new.node)
            {
                let Some(position) = same_parameter(own, index, other) else { continue };
                let calls = observation.calls.get(&number).into_iter().flatten().take(MOST_BORROWED);
                for value in calls.filter_map(|arguments| arguments.get(position)) {
                    if *value != Value::Absent && values.len() < MOST_BORROWED && !values.contains(value) {
                        values.push(value.clone());
                    }
                }
            }
            values
        };
        (0..own.callable.parameters.len()).map(values).collect()
    }

    fn has_room(&self) -> bool {
        self.all.len() < MOST_ENTRIES
    }

    /// Makes `node`, or else the functions that use it, stand for a change. Returns whether any can.
    fn add(&mut self, file: &'a ChangedFile, node: &'a Node, change: Redefinition<'a>, levels: usize) -> bool {
        let Some((old, code)) = file.old_code().zip(file.new_code()) else { return false };
        if let Some(entry) = self.all.iter_mut().find(|entry| std::ptr::eq(entry.new.node, node)) {
            entry.changed.extend(Some(change).filter(|change| !entry.changed.contains(change)));
            return true;
        }
        if let Some([old, new]) = versions(old, code, node).filter(|_| self.has_room()) {
            self.all.push(Entry { file, new, old: Some(old), changed: vec![change], leads_to: None });
            return true;
        }
        let mut is_added = false;
        if levels > 0 {
            for user in users(code, node) {
                is_added |= self.add(file, user, change, levels - 1);
            }
        }
        is_added
    }

    /// What to probe with the change: all that is new, and the entries.
    pub(crate) fn probes_of_change<'b>(&'b self, change: &'b CodeChange<'_>) -> Vec<ProbedFile<'b>> {
        let file = |(file, code): (&'b ChangedFile, &'b ParsedFile)| {
            let mut probed = self.probes(file, code, |entry| Some(&entry.new), |change| change.new);
            let holds_code =
                |node: &&Node| matches!(node.kind, NodeKind::Function | NodeKind::Value | NodeKind::Statement);
            let nodes = code.source.nodes.iter().filter(holds_code).filter(|node| !code.is_test(node.range.start));
            let new = nodes.filter(|node| code.unmatched(node.range.clone()).next().is_some());
            probed.ranges.extend(new.map(|node| node.range.clone()));
            let siblings =
                (self.all.len()..).zip(&self.siblings).filter(|(_, method)| method.code.source.path == file.path);
            for (number, Version { node, callable, .. }) in siblings {
                probed.targets.push(Target { number, node, callable });
            }
            probed
        };
        probed_files(change).map(file).collect()
    }

    /// What to probe on the base.
    pub(crate) fn probes_of_base<'b>(&'b self, change: &'b CodeChange<'_>) -> Vec<ProbedFile<'b>> {
        let file = |file: &'b ChangedFile| {
            Some(self.probes(file, file.old_code()?, |entry| entry.old.as_ref(), |change| change.old))
        };
        change.files.iter().chain(readers(change)).filter_map(file).collect()
    }

    fn probes<'b>(
        &'b self,
        file: &ChangedFile,
        code: &'b ParsedFile,
        version: fn(&'b Entry<'a>) -> Option<&'b Version<'a>>,
        node: fn(&Redefinition<'a>) -> &'a Node,
    ) -> ProbedFile<'b> {
        let mut probed = ProbedFile { code, ranges: Vec::new(), targets: Vec::new() };
        for (number, entry) in self.all.iter().enumerate().filter(|(_, entry)| entry.file.path == file.path) {
            if let Some(version) = version(entry) {
                probed.targets.push(Target { number, node: version.node, callable: &version.callable });
                let changed = entry.changed.iter().filter(|change| change.file.path == file.path);
                probed.ranges.extend(changed.map(node).chain([version.node]).map(|it| it.range.clone()));
            }
        }
        probed
    }
}

impl Entry<'_> {
    pub(crate) fn symbol(&self) -> &str {
        &self.new.node.symbol
    }

    /// This function, and the definitions of its file that it stands for.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = &Node> {
        let changed = self.changed.iter().filter(|change| change.file.path == self.file.path);
        changed.map(|change| change.new).chain([self.new.node])
    }

    /// The sites of this function, and of the definitions that it stands for.
    pub(crate) fn sites(&self, probed: &ProbedState) -> BTreeSet<usize> {
        let sites = self.nodes().flat_map(|node| probed.sites_in(&self.file.path, node.range.clone()));
        sites.map(|(number, _)| number).collect()
    }

    /// Those of its sites that the change has written.
    pub(crate) fn new_sites(&self, probed: &ProbedState) -> BTreeSet<usize> {
        let functions: Vec<_> = self.nodes().filter(|node| node.kind == NodeKind::Function).collect();
        let steps = changed_steps(probed, self.file).into_iter();
        let own = steps.filter(|step| functions.iter().any(|node| node.range.contains(&step.site.step.range.start)));
        own.map(|step| step.number).collect()
    }

    /// The edits to the change that put back the definitions that this entry stands for.
    pub(crate) fn undo(&self) -> Vec<Edit> {
        let edit = |change: &Redefinition<'_>| {
            let text = change.file.before.as_ref()?.bytes[change.old.range.clone()].into();
            Some(Edit { path: change.file.path.clone(), range: change.new.range.clone(), text })
        };
        self.changed.iter().filter_map(edit).collect()
    }

    /// Whether the base's version reads a field of its object that the change has done away with. An object that was
    /// recorded with the change then means nothing to it.
    pub(crate) fn has_lost_fields(&self) -> bool {
        let Some((old, code)) = self.old.as_ref().zip(self.file.new_code()) else { return false };
        let is_lost = |access: &[Token]| {
            let is_defined = || {
                old.code
                    .source
                    .nodes
                    .iter()
                    .any(|node| node.kind == NodeKind::Function && node.name() == access[2].text)
            };
            access[0].has(Tag::Receiver) && access[1].is(".") && !code.mentions(&access[2].text) && !is_defined()
        };
        let sets_it = |access: &[Token]| {
            old.code.tokens.windows(2).any(|pair| pair[0].text == access[2].text && pair[1].has(Tag::Assign))
        };
        old.code.within(old.node.range.clone()).windows(3).any(|access| is_lost(access) && sets_it(access))
    }
}

/// A function as `old` has it and as `code` does, if both can be given the same arguments.
fn versions<'a>(old: &'a ParsedFile, code: &'a ParsedFile, node: &'a Node) -> Option<[Version<'a>; 2]> {
    let counterpart = counterpart(old, code, node).filter(|_| node.kind == NodeKind::Function)?;
    let versions = [Version::new(old, counterpart)?, Version::new(code, node)?];
    Function::new(0, versions.to_vec()).map(|_| versions)
}

/// The first few definitions of a file that name `node`.
fn users<'a>(code: &'a ParsedFile, node: &Node) -> Vec<&'a Node> {
    let users = code.nodes_mentioning([&node.name().to_owned()]).into_iter();
    users.filter(|user| *user != node && is_definition(code, user)).take(MOST_CALLERS).collect()
}

/// The parameter of `other` that is like the one at `index` of `own`: the receiver of the same type, or one with the same
/// name and declared type.
fn same_parameter(own: &Version<'_>, index: usize, other: &Version<'_>) -> Option<usize> {
    let wanted = &own.callable.parameters[index];
    other.callable.parameters.iter().position(|parameter| match wanted.kind {
        _ if parameter.kind != wanted.kind => false,
        ParameterKind::Receiver => other.callable.owner == own.callable.owner,
        ParameterKind::Positional => parameter.name == wanted.name && parameter.type_text == wanted.type_text,
        _ => false,
    })
}

/// The functions of the same file that share parameters with `own`. Those that also use the same names come first.
fn siblings<'a>(own: &Version<'a>) -> Vec<Version<'a>> {
    let code = own.code;
    let words = |node: &Node| {
        let tokens = code.within(node.range.clone()).iter().filter(|token| token.kind == Lexeme::Word);
        tokens.map(|token| token.text.as_str()).collect::<BTreeSet<_>>()
    };
    let shared = |other: &Version<'_>| {
        (0..own.callable.parameters.len()).filter(|index| same_parameter(own, *index, other).is_some()).count()
    };
    let functions =
        code.source.nodes.iter().filter(|node| node.kind == NodeKind::Function && !node.test && *node != own.node);
    let mut siblings: Vec<_> =
        functions.filter_map(|node| Version::new(code, node)).filter(|it| shared(it) > 0).collect();
    let own_words = words(own.node);
    siblings.sort_by_cached_key(|other| Reverse((shared(other), words(other.node).intersection(&own_words).count())));
    siblings.truncate(MOST_SIBLINGS);
    siblings
}

/// The changed code, without the files that configure the test runner. Those run before any probe could.
pub(crate) fn sources<'a>(change: &'a CodeChange<'_>) -> impl Iterator<Item = (&'a ChangedFile, &'a ParsedFile)> {
    change.sources().filter(|(file, _)| !change.test_layout.is_configuration(&file.path))
}

/// The changed code, and the files that read its constants.
fn probed_files<'a>(change: &'a CodeChange<'_>) -> impl Iterator<Item = (&'a ChangedFile, &'a ParsedFile)> {
    sources(change).chain(readers(change).iter().filter_map(|file| Some((file, file.new_code()?))))
}

fn is_definition(code: &ParsedFile, node: &Node) -> bool {
    matches!(node.kind, NodeKind::Function | NodeKind::Value) && !code.is_test(node.range.start)
}

/// The version of `node` that `other` has. Of overloads, that is the one with the same signature.
pub(crate) fn counterpart<'a>(other: &'a ParsedFile, code: &ParsedFile, node: &Node) -> Option<&'a Node> {
    let namesakes: Vec<_> = other.namesakes(&node.symbol).filter(|namesake| namesake.kind == node.kind).collect();
    let own: Vec<_> = code.namesakes(&node.symbol).filter(|namesake| namesake.kind == node.kind).collect();
    if namesakes.len() == own.len() {
        return namesakes.get(own.iter().position(|namesake| *namesake == node)?).copied();
    }
    let signature = code.source.compact_signature(node);
    namesakes.into_iter().find(|namesake| other.source.compact_signature(namesake) == signature)
}

/// The functions and constants that both versions of a file have, with other code in them.
pub(crate) fn redefinitions(file: &ChangedFile) -> Vec<Redefinition<'_>> {
    let Some((old, code)) = file.old_code().zip(file.new_code()) else { return Vec::new() };
    let pairs = code.source.nodes.iter().filter(|node| is_definition(code, node));
    let pairs = pairs.filter_map(|new| Some(Redefinition { file, old: counterpart(old, code, new)?, new }));
    let is_changed = |pair: &Redefinition<'_>| {
        old.source.bytes[pair.old.range.clone()] != code.source.bytes[pair.new.range.clone()]
            && shape(old, pair.old) != shape(code, pair.new)
    };
    pairs.filter(is_changed).collect()
}

/// A definition without its comments and layout: its tokens, and where among them each statement starts and ends.
pub(crate) fn shape<'a>(code: &'a ParsedFile, node: &Node) -> (Vec<&'a [u8]>, BTreeSet<(usize, usize)>) {
    let first = code.span(node.range.clone()).start;
    let spans = code.source.steps(node.range.clone()).into_iter().map(|step| code.span(step.range));
    let tokens = code.within(node.range.clone()).iter().map(|token| &code.source.bytes[token.range.clone()]);
    (tokens.collect(), spans.map(|span| (span.start - first, span.end - first)).collect())
}

//! What the changed files no longer offer. It is worked out from those files alone.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use switchback_events::{Edit, RepoPath, RepoPathBuf};
use switchback_languages::{
    Declarations, Declared, Exports, Facts, Import, ImportStyle, Language, Node, NodeKind, Role, Signature, Source,
    TokenizedFile,
};
use switchback_state::State;
use switchback_text as text;

use super::FileVersions;
use crate::catalog::{self, ReadFor};
use crate::graph::Graph;
use crate::resolve::Resolver;

#[derive(Default)]
pub(super) struct Losses {
    /// The lost declarations and exports, by name.
    pub(super) names: FxHashMap<String, Vec<LostName>>,
    /// The definitions whose parameters have changed, by name.
    pub(super) signatures: FxHashMap<String, Vec<OldSignature>>,
    pub(super) files: BTreeSet<RepoPathBuf>,
    /// The words that the change adds where they could define something out of the graph's sight.
    pub(super) possibly_defined: FxHashSet<String>,
    /// The names that the change adds to some type.
    pub(super) new_members: FxHashSet<String>,
    pub(super) has_new_dependency: bool,
    /// Each lost import of all of a module's names, with the file that had it.
    wildcards: Vec<(RepoPathBuf, Import)>,
}

pub(super) struct LostName {
    pub(super) path: RepoPathBuf,
    /// See [`crate::graph::GraphFile::package`].
    pub(super) package: String,
    pub(super) scope: String,
    pub(super) kind: LossKind,
    /// The line that it had, if it was public.
    pub(super) public_at: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum LossKind {
    Definition,
    Import,
    Export,
}

pub(super) struct OldSignature {
    pub(super) path: RepoPathBuf,
    pub(super) symbol: String,
    pub(super) signature: Signature,
    /// The line that it had, if it was public and some call that fitted it no longer fits.
    pub(super) public_at: Option<usize>,
}

/// One side of a changed file.
struct Side<'a> {
    code: &'a TokenizedFile,
    facts: Facts,
    declarations: Declarations,
}

impl<'a> Side<'a> {
    fn of(code: Option<&'a TokenizedFile>) -> Option<Self> {
        let code = code?;
        let facts = Facts::of(&code.source)?;
        Some(Self { code, declarations: Declarations::of(code, &facts), facts })
    }

    fn is_public(&self, node: &Node) -> bool {
        let outermost = node.symbol.split('.').next().unwrap_or_default();
        let is_exported = match &self.declarations.exports {
            Exports::Listed(names) => names.contains(outermost) && outermost != node.symbol,
            Exports::Everything => true,
            Exports::Unknown => false,
        };
        is_exported && !node.test && (self.code.source.language.interface.is_public)(self.code, node)
    }

    fn exports(&self, name: &str) -> bool {
        matches!(&self.declarations.exports, Exports::Listed(names) if names.contains(name))
    }

    fn declares(&self, scope: &str, name: &str) -> bool {
        let declared = |is_import| Declared { scope: scope.into(), name: name.into(), is_import };
        [true, false].into_iter().any(|is_import| self.declarations.declared.contains(&declared(is_import)))
    }
}

impl Losses {
    pub(super) fn of(before: &State, after: &State, files: &[FileVersions<'_>]) -> Self {
        let mut losses = Self::default();
        if files.iter().all(|file| file.before.is_none() || is_within_one_body(file)) {
            return losses;
        }
        let sides: Vec<_> = files.iter().map(|file| [file.before, file.after].map(Side::of)).collect();
        let mut new_signatures = FxHashMap::<_, Vec<_>>::default();
        for new in sides.iter().filter_map(|[_, new]| new.as_ref()) {
            for (node, signature) in signatures(&new.code.source) {
                new_signatures.entry(&node.symbol).or_default().push((&new.code.source.path, signature));
            }
        }
        for (file, [old, new]) in files.iter().zip(&sides) {
            let is_removed = !after.has_file(file.path);
            if let Some(old) = old.as_ref().filter(|_| is_removed || new.is_some()) {
                losses.add_names(file, old, new.as_ref());
                losses.add_signatures(file, old, &new_signatures);
                losses.files.extend(is_removed.then(|| file.path.to_owned()));
            }
        }
        if !losses.is_empty() {
            for (file, [old, new]) in files.iter().zip(&sides) {
                losses.add_gains(old.as_ref(), new.as_ref());
                losses.add_unread_words(file.path, before, after);
            }
        }
        losses
    }

    pub(super) fn is_empty(&self) -> bool {
        self.names.is_empty() && self.signatures.is_empty() && self.files.is_empty() && self.wildcards.is_empty()
    }

    fn add_names(&mut self, file: &FileVersions<'_>, old: &Side<'_>, new: Option<&Side<'_>>) {
        let source = &old.code.source;
        let modules = &source.language.modules;
        let package = (modules.package_of)(file.path, &old.facts).unwrap_or_default();
        let has_moved =
            new.is_some_and(|new| (modules.package_of)(file.path, &new.facts).unwrap_or_default() != package);
        let mut add = |name: &str, scope: &str, kind, line: Option<usize>| {
            let public_at = line.filter(|_| !file.is_for_tests);
            let lost =
                LostName { path: file.path.into(), package: package.clone(), scope: scope.into(), kind, public_at };
            self.names.entry(name.into()).or_default().push(lost);
        };
        let nodes: FxHashMap<_, _> =
            source.nodes.iter().rev().map(|node| ((node.scope(), node.name()), node)).collect();
        for Declared { scope, name, is_import } in &old.declarations.declared {
            if !has_moved && new.is_some_and(|new| new.declares(scope, name)) {
                continue;
            }
            let node = nodes.get(&(scope.as_str(), name.as_str())).filter(|node| old.is_public(node));
            let line = node.map(|node| *node.lines.start());
            if !is_import {
                add(name, scope, LossKind::Definition, line);
                continue;
            }
            let is_importable = old.declarations.exports == Exports::Everything
                && matches!(modules.import_style, ImportStyle::File | ImportStyle::Path);
            if is_importable || new.is_some_and(|new| new.code.tokens.iter().any(|token| token.is(name))) {
                // A module that stands for its folder imports the names that its package offers.
                let is_facade =
                    modules.import_style == ImportStyle::Path || modules.folder_files.contains(&file.path.stem());
                add(name, scope, LossKind::Import, line.filter(|_| is_facade));
            }
        }
        if let Exports::Listed(names) = &old.declarations.exports {
            let may_remain =
                |name: &str| new.is_some_and(|new| new.exports(name) || new.declarations.exports == Exports::Unknown);
            for name in names.iter().filter(|name| !may_remain(name)) {
                let line = nodes.get(&("", name.as_str())).map_or(1, |node| *node.lines.start());
                add(name, "", LossKind::Export, Some(line));
            }
        }
        let Some(new) = new else { return };
        let is_kept = |import: &Import| {
            let mut kept = new.facts.imports.iter();
            kept.any(|other| {
                (&other.alias, &other.module, &other.member) == (&import.alias, &import.module, &import.member)
            })
        };
        let lost = old.facts.imports.iter().filter(|import| import.alias == Import::ALL && !is_kept(import));
        self.wildcards.extend(lost.map(|import| (file.path.into(), import.clone())));
    }

    fn add_signatures(
        &mut self,
        file: &FileVersions<'_>,
        old: &Side<'_>,
        new: &FxHashMap<&String, Vec<(&RepoPathBuf, Signature)>>,
    ) {
        for (node, signature) in signatures(&old.code.source) {
            let namesakes = new.get(&node.symbol).map_or(&[][..], Vec::as_slice);
            let has_stayed = namesakes.iter().any(|(path, _)| **path == file.path);
            let heirs: Vec<_> = namesakes.iter().filter(|(path, _)| !has_stayed || **path == file.path).collect();
            if heirs.is_empty() || heirs.iter().any(|(_, heir)| heir.accepts_all_of(&signature) && !heir.is_lenient) {
                continue;
            }
            if heirs.iter().any(|(_, heir)| heir.is_lenient && heir.extends(&signature)) {
                continue;
            }
            let is_public = (old.is_public(node) || old.exports(&node.symbol)) && !file.is_for_tests;
            let is_narrower = !heirs.iter().any(|(_, heir)| heir.accepts_all_of(&signature));
            let public_at = (is_public && is_narrower).then(|| *node.lines.start());
            let old = OldSignature { path: file.path.into(), symbol: node.symbol.clone(), signature, public_at };
            self.signatures.entry(node.name().into()).or_default().push(old);
        }
    }

    fn add_gains(&mut self, old: Option<&Side<'_>>, new: Option<&Side<'_>>) {
        let Some(new) = new else { return };
        let members = new.declarations.declared.iter().filter(|declared| !declared.scope.is_empty());
        let members = members.filter(|member| !old.is_some_and(|old| old.declares(&member.scope, &member.name)));
        self.new_members.extend(members.map(|member| member.name.clone()));
        let assigned = new.declarations.assigned.iter();
        let assigned = assigned.filter(|name| !old.is_some_and(|old| old.declarations.assigned.contains(*name)));
        self.possibly_defined.extend(assigned.cloned());
    }

    /// Notes the new words of a file that the graph does not read, such as a manifest, generated code, or source in
    /// another language. A name may have moved there, or may now be made by a build.
    fn add_unread_words(&mut self, path: &RepoPath, before: &State, after: &State) {
        let Some(new) = after.read(path) else { return };
        let old = before.read(path).unwrap_or_default();
        let dependencies = |bytes: &[u8]| -> BTreeSet<_> {
            let content = text::decode(bytes);
            let languages = switchback_languages::LANGUAGES.iter();
            let listed = languages.flat_map(|language| (language.manifests.dependencies)(path, &content));
            listed.map(|dependency| dependency.name.replace('-', "_")).collect()
        };
        let is_read = Language::of(path).is_some() && catalog::read(path, new.clone(), ReadFor::Names).is_ok();
        let is_manifest =
            Language::of(path).is_some_and(|language| language.manifests.names.contains(&path.file_name()));
        if is_read && !is_manifest || ["md", "rst", "adoc"].contains(&path.extension()) {
            return;
        }
        let added: Vec<_> = dependencies(&new).difference(&dependencies(&old)).cloned().collect();
        self.has_new_dependency |= !added.is_empty();
        self.possibly_defined.extend(added);
        let known = text::identifiers(&old);
        self.possibly_defined.extend(text::identifiers(&new).into_iter().filter(|word| !known.contains(word)));
        self.possibly_defined.extend(old.is_empty().then(|| path.stem().to_owned()));
    }

    /// Works out what the lost imports brought in, from the graph of the state that had them.
    pub(super) fn resolve_imports(&mut self, before: &Graph) {
        let mut resolver = Resolver::new(before);
        for (name, losses) in &mut self.names {
            losses.retain_mut(|lost| {
                let Some(file) = before.number(&lost.path).filter(|_| lost.kind == LossKind::Import) else {
                    return true;
                };
                let mut imports = before.facts(file).imports.iter().filter(|import| import.alias == *name);
                let is_of_project = imports.any(|import| !resolver.imported(file, import).is_empty());
                lost.public_at = lost.public_at.filter(|_| is_of_project);
                // A library's name may also be a global, of which most languages have no fixed list.
                is_of_project || before.file(file).language.interface.knows_all_predeclared
            });
        }
        for (path, import) in &self.wildcards {
            let Some(file) = before.number(path) else { continue };
            let targets = Resolver::new(before).imported(file, import);
            let nodes = targets.iter().filter_map(|target| target.file()).flat_map(|file| &before.facts(file).nodes);
            for node in nodes.filter(|node| node.defines() && node.scope().is_empty()) {
                let (package, scope) = Default::default();
                let lost = LostName { path: path.clone(), package, scope, kind: LossKind::Import, public_at: None };
                self.names.entry(node.name().into()).or_default().push(lost);
            }
        }
    }
}

fn signatures(source: &Source) -> impl Iterator<Item = (&Node, Signature)> {
    let callable = source.nodes.iter().filter(|node| matches!(node.kind, NodeKind::Function | NodeKind::Type));
    callable.filter(|node| !node.test).flat_map(|node| {
        let signatures = (source.language.interface.signatures)(source, node).into_iter().flatten();
        signatures.map(move |signature| (node, signature))
    })
}

/// Whether all that differs lies in the body of one function, as it does for most candidates of a search.
fn is_within_one_body(file: &FileVersions<'_>) -> bool {
    let Some((old, new)) = file.before.zip(file.after).map(|(old, new)| (&old.source, &new.source)) else {
        return false;
    };
    let edit = Edit::between(file.path, &old.bytes, &new.bytes);
    let Some(function) = old.index_at(edit.range.start).map(|index| &old.nodes[index]) else { return false };
    let parameters = old.with(Role::Parameters, function.range.clone());
    function.kind == NodeKind::Function
        && parameters.first().is_some_and(|list| list.end_byte() <= edit.range.start)
        && edit.range.end <= function.range.end
        && old.nodes.iter().map(|node| &node.symbol).eq(new.nodes.iter().map(|node| &node.symbol))
}

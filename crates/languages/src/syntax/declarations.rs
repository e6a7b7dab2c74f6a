//! The names that a file declares, and those that it may bind in some less plain way.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use crate::syntax::source::walk;
use crate::{Exports, Facts, Import, ImportStyle, Lexeme, Node, NodeKind, Part, Tag, TokenizedFile};

pub struct Declarations {
    pub declared: BTreeSet<Declared>,
    /// The names that may be bound without a node of their own: as fields, in patterns, or by assignment to a member.
    pub loose: BTreeSet<String>,
    /// The loose names that are assigned as a member of something, which may be defined in another file.
    pub assigned: BTreeSet<String>,
    pub exports: Exports,
    /// The offsets of the words that are neither uses nor members of something.
    unused: FxHashSet<usize>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Declared {
    /// The symbol of the type or inner module that has the name. Empty for the file itself.
    pub scope: String,
    pub name: String,
    pub is_import: bool,
}

impl Declarations {
    pub fn of(file: &TokenizedFile, facts: &Facts) -> Self {
        // An export of one of the file's own names is read as an import of that name, but declares nothing.
        let is_export = |import: &&Import| import.module.is_empty() && import.alias == import.member;
        let exported = facts.imports.iter().filter(is_export).map(|import| import.at as usize);
        let used: FxHashSet<_> = facts.uses.iter().map(|usage| usage.at as usize).chain(exported).collect();
        let words = file.tokens.iter().enumerate().filter(|(_, token)| token.kind == Lexeme::Word);
        let unused = words.filter(|(at, token)| !used.contains(&token.range.start) && !is_member(file, *at));
        let mut declarations = Self {
            declared: BTreeSet::new(),
            loose: BTreeSet::new(),
            assigned: BTreeSet::new(),
            exports: (file.source.language.interface.exports)(file),
            unused: unused.map(|(_, token)| token.range.start).collect(),
        };
        declarations.add_nodes(file);
        declarations.add_inner_names(file);
        declarations.add_loose(file);
        for import in facts.imports.iter().filter(|import| !is_export(import)) {
            let node = facts.nodes.get(import.node as usize).filter(|node| node.kind == NodeKind::Import);
            let scope = node.map_or("", Node::scope).into();
            if import.alias.starts_with(|first: char| first.is_alphabetic() || first == '_') {
                declarations.declared.insert(Declared { scope, name: import.alias.clone(), is_import: true });
            }
        }
        declarations
    }

    /// Whether a node has `name` in a place where it is not a use, and so may give it a meaning of its own.
    pub fn may_bind_within(&self, file: &TokenizedFile, node: &Node, name: &str) -> bool {
        let is_export = node.kind != NodeKind::Function && node.kind != NodeKind::Value;
        let mut tokens = file.within(node.range.clone()).iter();
        !is_export && node.name() != name && tokens.any(|word| word.is(name) && self.unused.contains(&word.range.start))
    }

    fn add_nodes(&mut self, file: &TokenizedFile) {
        for node in file.source.nodes.iter().filter(|node| node.defines()) {
            // `impl Cart` and `exports.total = …` are named after something that they do not declare.
            let mut words = file.within(node.range.clone()).iter();
            if words.any(|word| word.is(node.name()) && self.unused.contains(&word.range.start)) {
                self.declared.insert(Declared {
                    scope: node.scope().into(),
                    name: node.name().into(),
                    is_import: false,
                });
            }
        }
    }

    /// Adds the names that share a node with others: fields, variants, and constants in a group.
    fn add_inner_names(&mut self, file: &TokenizedFile) {
        let source = &file.source;
        let syntax = &source.language.syntax;
        let holds_locals = |part: &Part<'_>| {
            syntax.functions.contains(&part.kind())
                || ["parameter", "argument", "block"].iter().any(|word| part.kind().contains(word))
        };
        for part in walk(source.root(), |part| !holds_locals(part)).filter(|part| !holds_locals(part)) {
            let names: Vec<_> = if syntax.binding_lists.contains(&part.kind()) {
                part.named_children(&mut part.walk()).collect()
            } else {
                part.children_by_field_name("name", &mut part.walk()).collect()
            };
            for name in names.into_iter().filter(|name| self.unused.contains(&name.start_byte())) {
                let Some(node) = source.index_at(name.start_byte()).map(|index| &source.nodes[index]) else { continue };
                let text = source.slice(name.byte_range());
                let scope = match node.kind {
                    _ if name.child_count() > 0 || text == node.name() => continue,
                    NodeKind::Type => &node.symbol,
                    NodeKind::Value => node.scope(),
                    _ => continue,
                };
                self.declared.insert(Declared { scope: scope.into(), name: text.into(), is_import: false });
            }
        }
    }

    fn add_loose(&mut self, file: &TokenizedFile) {
        let source = &file.source;
        for clause in &file.clauses {
            let tokens = &file.tokens[clause.clone()];
            let last_sign = last_assignment(tokens).map_or(0, |sign| clause.start + sign);
            let node = source.index_at(tokens[0].range.start).map(|index| &source.nodes[index]);
            // A constructor's parameters can be fields.
            let is_local = node.is_some_and(|node| {
                node.kind == NodeKind::Function && !tokens.iter().any(|token| token.has(Tag::Constructor))
            });
            for at in clause.clone().filter(|at| file.tokens[*at].kind == Lexeme::Word) {
                let word = &file.tokens[at];
                let is_own_name = node.is_some_and(|node| node.defines() && node.name() == word.text);
                let next = file.tokens.get(at + 1);
                let is_loose = if is_member(file, at) {
                    let is_target = at < last_sign && next.is_some_and(|next| next.is_any(&[",", ":", ")"]));
                    is_target || next.is_some_and(|next| next.is_any(&["=", "??=", "||="]))
                } else if self.unused.contains(&word.range.start) {
                    // An import binds only its last name, which is among the declared ones.
                    let is_imported = node.is_some_and(|node| node.kind == NodeKind::Import)
                        && (next.is_some_and(|next| next.is("as"))
                            || source.language.modules.import_style == ImportStyle::Path);
                    !is_own_name && !is_imported && (!is_local || tokens[0].has(Tag::Static))
                } else {
                    // A definition in the arguments of a macro.
                    at > 0 && file.tokens[at - 1].has_any(&[Tag::Function, Tag::Declare]) && !is_local
                };
                if is_loose {
                    self.loose.insert(word.text.clone());
                    self.assigned.extend(is_member(file, at).then(|| word.text.clone()));
                }
            }
        }
    }
}

fn is_member(file: &TokenizedFile, at: usize) -> bool {
    at > 0 && file.tokens[at - 1].is_any(&[".", "::", "?."])
}

/// The index of the last `=` that is not inside brackets.
fn last_assignment(tokens: &[crate::Token]) -> Option<usize> {
    let mut depth = 0;
    let mut last = None;
    for (at, token) in tokens.iter().enumerate() {
        depth += token.nesting();
        if depth == 0 && token.is("=") {
            last = Some(at);
        }
    }
    last
}

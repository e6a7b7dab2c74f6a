//! What one file defines, imports and uses, as plain data. It depends on that file alone, so it can be cached.

use std::collections::BTreeSet;
use std::ops::Range;

use memchr::memmem::find_iter;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use switchback_events::RepoPath;
use tree_sitter::TreeCursor;

use crate::language::Syntax;
use crate::syntax::measures::hash;
use crate::syntax::outline::name_of;
use crate::{ImportStyle, Language, Node, Part, Source};

/// The maximum nesting depth. No hand-written program nests this deep.
const DEEPEST: usize = 1000;

#[derive(Default, Serialize, Deserialize)]
pub struct Facts {
    pub nodes: Vec<Node>,
    /// For each node, the offset at which its body starts, or 0.
    pub bodies: Vec<u32>,
    /// For each node, the index of the smallest node that contains it.
    parents: Vec<Option<u32>>,
    pub imports: Vec<Import>,
    /// The uses, ordered by position. Local variables are left out.
    pub uses: Vec<Use>,
    /// Whether parts of the file do not parse.
    pub is_broken: bool,
    names: String,
}

/// An import, which binds a name to something that is defined elsewhere.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Import {
    /// The name that the import binds: an identifier, one of the constants below, or empty for none.
    pub alias: String,
    /// The module's name, as written. Empty if `member` is a name in this file's own scope.
    pub module: String,
    /// A dotted name within the module. Empty for the module itself.
    pub member: String,
    pub node: u32,
    pub at: u32,
    pub line: u32,
    /// Whether only a type checker follows this import.
    pub is_for_types: bool,
}

/// A dotted name in the code. Its first part may be [`Use::OWN`], [`Use::PARENT`] or [`Use::UNKNOWN`].
#[derive(Clone, Serialize, Deserialize)]
pub struct Use {
    name: Range<u32>,
    pub node: u32,
    pub at: u32,
    pub line: u32,
    pub how: UseKind,
    /// How many leading parts of the name are not written in the code, but come from a local variable's type.
    pub implied: u8,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum UseKind {
    Mention,
    Call,
    /// The node extends or implements the named type.
    Base,
    /// The node is a value of the named type.
    Instance,
    Import,
}

impl Import {
    pub const ALL: &str = "*";
    /// The alias of a package declaration, which says that the file belongs to `module`.
    pub const PACKAGE: &str = "<package>";
    /// The alias of an embedded type: the enclosing type inherits the members of `member`.
    pub const EMBEDDED: &str = "<embedded>";

    pub(crate) fn new(part: Part<'_>, alias: &str, module: &str, member: &str) -> Self {
        let at = part.start_byte() as u32;
        let line = part.start_position().row as u32 + 1;
        Self { alias: alias.into(), module: module.into(), member: member.into(), at, line, ..Self::default() }
    }
}

impl Use {
    /// The object or type that a method belongs to.
    pub const OWN: &str = "@";
    pub const PARENT: &str = "^";
    /// A value whose type the file does not show.
    pub const UNKNOWN: &str = "?";
}

/// How the names within a part are treated.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NameContext {
    /// The names are uses.
    Plain,
    /// The names are uses even if the part is assigned to, as in `a.b = 1`.
    Place,
    Binding,
    /// The part is the name of the definition that contains it.
    Name,
    /// The names are neither uses nor bindings.
    Label,
    /// The names are declared not to be local, as by Python's `global`.
    Outer,
    Base,
    /// The part is a scope: names that are bound in it are local to it.
    Scope,
    /// The part is read by the language's `imports`. If that finds none, the part is treated as `Plain`.
    Import,
    /// Like `Import`, but the names count as uses even if imports are found.
    Export,
}

impl Facts {
    /// Reads the facts of a file. Returns `None` if the code is nested too deeply.
    pub fn of(source: &Source) -> Option<Self> {
        let mut reader =
            FactReader { source, scopes: vec![0], open: None, is_dotted: false, found: Gathered::default() };
        reader.walk(&|_| true)?;
        Some(reader.finish())
    }

    /// Like `of`, but reads only what shows which files this one depends on, and what others can import from it.
    pub fn of_dependencies(source: &Source) -> Option<Self> {
        if source.language.modules.names_in_full {
            return Self::of(source);
        }
        let mut reader =
            FactReader { source, scopes: vec![0], open: None, is_dotted: false, found: Gathered::default() };
        let words =
            ["import", "export", "require", "package"].iter().flat_map(|keyword| find_iter(&source.bytes, keyword));
        let mut places: Vec<_> = words.collect();
        places.sort_unstable();
        // The arguments of `import_module` start just after that word.
        let reach = "import_module".len() + 1;
        reader.walk(&|part| {
            let next = places.get(places.partition_point(|at| at + reach < part.start_byte()));
            next.is_some_and(|at| *at < part.end_byte()) || part.kind().starts_with("import_")
        })?;
        reader.found.chains.clear();
        Some(reader.finish())
    }

    /// Hashes the dependencies of the file at `path`. An edit that adds or removes no dependency keeps the same hash.
    pub fn dependency_hash(&self, path: &RepoPath) -> u64 {
        let imports = self.imports.iter().map(|import| {
            (
                &import.alias,
                &import.module,
                &import.member,
                import.is_for_types,
                self.nodes.get(import.node as usize).map(|node| node.test),
            )
        });
        let uses = self.uses.iter().map(|usage| (self.name(usage), self.nodes[usage.node as usize].test));
        let names = uses
            .filter(|(name, _)| !name.starts_with(Use::UNKNOWN))
            .chain(self.nodes.iter().map(|node| (&*node.symbol, node.test)));
        let names: BTreeSet<_> =
            names.filter(|_| Language::of(path).is_some_and(|language| language.modules.names_in_full)).collect();
        hash([hash(imports), hash(names)])
    }

    pub fn name(&self, used: &Use) -> &str {
        self.names.get(used.name.start as usize..used.name.end as usize).unwrap_or_default()
    }

    /// The indices of the nodes that contain `node`, innermost first.
    pub fn ancestors(&self, node: u32) -> impl Iterator<Item = u32> {
        let inner = &self.nodes[node as usize];
        let depth = inner.symbol.matches('.').count() + 1;
        let holds = move |outer: &Node| outer.contains(inner) && inner.symbol.starts_with(&outer.symbol);
        let around = move |&at: &u32| {
            let is_top = self.nodes[at as usize].defines() && !self.nodes[at as usize].symbol.contains('.');
            let parent = |node: &u32| self.parents[*node as usize];
            let mut outer = std::iter::successors(parent(&at).filter(|_| !is_top), parent);
            outer.find(|node| holds(&self.nodes[*node as usize]))
        };
        std::iter::successors(around(&node), around).take(depth)
    }

    /// The uses in one node, without those of the nodes that it holds.
    pub fn uses_in(&self, node: u32) -> impl Iterator<Item = &Use> {
        let range = &self.nodes[node as usize].range;
        let rest = &self.uses[self.uses.partition_point(|usage| (usage.at as usize) < range.start)..];
        rest.iter().take_while(|usage| (usage.at as usize) < range.end).filter(move |usage| usage.node == node)
    }
}

struct FactReader<'a> {
    source: &'a Source,
    /// For each scope, the one around it. The first is the file's.
    scopes: Vec<u32>,
    open: Option<DottedName>,
    is_dotted: bool,
    found: Gathered<'a>,
}

#[derive(Default)]
struct Gathered<'a> {
    chains: Vec<DottedName>,
    locals: FxHashMap<(u32, &'a str), Vec<Local>>,
    imports: Vec<Import>,
    /// For each part that has a body, the offsets at which the part and its body start.
    bodies: Vec<(usize, usize)>,
}

struct DottedName {
    name: String,
    range: Range<usize>,
    scope: u32,
    how: UseKind,
}

struct Local {
    /// The offset from which the variable is in scope.
    from: usize,
    of_type: Option<String>,
}

struct Level<'t> {
    part: Part<'t>,
    kind: &'t str,
    spot: NameContext,
    scope: u32,
}

impl<'a> FactReader<'a> {
    /// Walks the syntax tree, skipping the parts that are not `wanted`. Returns `None` if it is nested too deeply.
    fn walk(&mut self, wanted: &dyn Fn(Part<'_>) -> bool) -> Option<()> {
        let source = self.source;
        let language = self.source.language;
        let mut cursor = source.root().walk();
        let mut above = vec![Level { part: source.root(), kind: "", spot: NameContext::Plain, scope: 0 }];
        let mut has_next = cursor.goto_first_child();
        while has_next {
            if !wanted(cursor.node()) {
                has_next = next(&mut cursor, &mut above);
                continue;
            }
            let part = cursor.node();
            let parent = above.last()?;
            let field = cursor.field_name().unwrap_or_default();
            let kind = part.kind();
            let mut scope = parent.scope;
            let mut is_read = part.is_extra() && !part.is_error();
            let spot = match part.is_named().then(|| (language.syntax.name_context)(parent.kind, field, kind)).flatten()
            {
                Some(NameContext::Scope) => {
                    self.scopes.push(scope);
                    scope = self.scopes.len() as u32 - 1;
                    NameContext::Plain
                }
                Some(spot @ (NameContext::Import | NameContext::Export)) => {
                    let imports = (language.syntax.imports)(part, &source.bytes);
                    is_read = spot == NameContext::Import && !imports.is_empty();
                    self.found.imports.extend(imports);
                    NameContext::Plain
                }
                Some(NameContext::Place) if parent.spot == NameContext::Binding => NameContext::Plain,
                Some(NameContext::Place) | None => parent.spot,
                Some(spot) => spot,
            };
            if field == "body" {
                self.found.bodies.push((parent.part.start_byte(), part.start_byte()));
            }
            if !is_read && cursor.goto_first_child() {
                above.push(Level { part, kind, spot, scope });
                if above.len() >= DEEPEST {
                    return None;
                }
                continue;
            }
            if !part.is_extra() {
                self.leaf(&Level { part, kind, spot, scope }, &above);
            }
            has_next = next(&mut cursor, &mut above);
        }
        self.close();
        Some(())
    }

    fn leaf(&mut self, leaf: &Level<'_>, above: &[Level<'_>]) {
        let range = leaf.part.byte_range();
        let bytes = &*self.source.bytes;
        if matches!(&bytes[range.clone()], b"." | b"::" | b"?.") {
            // `::name` starts at the root of Rust's paths.
            self.is_dotted = leaf.kind != "::" || self.open.is_some() || bytes[..range.start].ends_with(b">");
            return;
        }
        let is_dotted = std::mem::take(&mut self.is_dotted);
        let is_name = leaf.kind.contains("identifier") || matches!(leaf.kind, "self" | "this" | "super" | "crate");
        let Some(text) = is_name.then(|| str::from_utf8(&bytes[range.clone()]).ok()).flatten() else {
            return self.close();
        };
        if let Some(chain) = self.open.as_mut().filter(|_| is_dotted) {
            chain.name.extend([".", text]);
            chain.range.end = range.end;
            return;
        }
        self.close();
        let is_path =
            bytes[range.end..].starts_with(b"::") && self.source.language.modules.import_style == ImportStyle::Path;
        let name = match (leaf.spot, text) {
            _ if is_dotted && bytes[..range.start].ends_with(b"super().") => format!("{}.{text}", Use::PARENT),
            _ if is_dotted => format!("{}.{text}", Use::UNKNOWN),
            (NameContext::Label, _) => return,
            (NameContext::Binding | NameContext::Name | NameContext::Outer, _) => return self.bind(text, leaf, above),
            _ if matches!(leaf.kind, "property_identifier" | "field_identifier") => return,
            // `self::` starts a path, and `Self::` names the type.
            _ if self.source.language.syntax.receivers.contains(&text) && !(is_path && text == "self") => {
                Use::OWN.into()
            }
            (_, "super") if !is_path => Use::PARENT.into(),
            _ => text.into(),
        };
        let how = if leaf.spot == NameContext::Base { UseKind::Base } else { UseKind::Mention };
        self.open = Some(DottedName { name, range, scope: leaf.scope, how });
    }

    fn close(&mut self) {
        let Some(mut chain) = self.open.take() else { return };
        let before = &self.source.bytes[..chain.range.start];
        let after = &self.source.bytes[chain.range.end..];
        if chain.how == UseKind::Mention && is_call(before, after) {
            chain.how = UseKind::Call;
        }
        self.found.chains.push(chain);
    }

    fn bind(&mut self, name: &'a str, leaf: &Level<'_>, above: &[Level<'_>]) {
        let [.., outer, parent] = above else { return };
        let is_wrapped = parent.kind == "variable_declarator" || parent.part.named_child_count() == 1;
        let holders = [Some(parent.part), is_wrapped.then_some(outer.part)];
        let field = |name: &str| holders.iter().flatten().find_map(|holder| holder.child_by_field_name(name));
        let value = field("value").or_else(|| field("right")).filter(|_| !parent.kind.contains("for"));
        let text = |part: Part<'_>| &self.source.bytes[part.start_byte()..part.end_byte().min(part.start_byte() + 200)];
        let syntax = &self.source.language.syntax;
        let declared = || type_in(syntax, text(field("type")?), false);
        let of_type = (leaf.spot == NameContext::Binding)
            .then(|| declared().or_else(|| type_in(syntax, text(value?), true)))
            .flatten();
        let scope = if leaf.spot == NameContext::Name { outer.scope } else { leaf.scope };
        if scope == 0 {
            let range = leaf.part.byte_range();
            self.found.chains.extend(of_type.map(|name| DottedName { name, range, scope, how: UseKind::Instance }));
            return;
        }
        // In `let x = x()`, the second is still the outer one.
        let is_sequential = self.source.language.syntax.binds_in_sequence;
        let from = value.filter(|_| is_sequential).map_or(leaf.part.start_byte(), |value| value.end_byte());
        let from = match leaf.spot {
            NameContext::Outer => usize::MAX,
            NameContext::Binding if is_sequential => from,
            _ => 0,
        };
        let known = self.found.locals.entry((scope, name)).or_default();
        if known.first().is_none_or(|first| first.from != usize::MAX) {
            known.push(Local { from, of_type });
        }
    }

    /// Looks up `head` as a local variable. Returns `None` if it is not one, and otherwise the variable's type, if
    /// known.
    fn local(&self, chain: &DottedName, head: &str) -> Option<Option<String>> {
        let mut scopes = std::iter::successors(Some(chain.scope), |scope| self.scopes.get(*scope as usize).copied());
        scopes.by_ref().take_while(|scope| *scope != 0).find_map(|scope| {
            let all = self.found.locals.get(&(scope, head))?;
            let last = all.iter().rev().take(50).find(|local| local.from <= chain.range.start).or(all.get(50))?;
            let is_plain = last.from > 0 || all.iter().take(50).all(|local| local.of_type == last.of_type);
            Some(last.of_type.clone().filter(|_| is_plain))
        })
    }

    fn finish(mut self) -> Facts {
        let source = self.source;
        let nodes = source.nodes.clone();
        let is_broken = !source.errors().is_empty();
        let mut facts =
            Facts { bodies: vec![0; nodes.len()], parents: parents(&nodes), nodes, is_broken, ..Facts::default() };
        let mut starts: FxHashMap<String, u32> = FxHashMap::default();
        for chain in &self.found.chains {
            let (head, rest) = chain.name.split_at(chain.name.find('.').unwrap_or(chain.name.len()));
            let (name, implied) = match self.local(chain, head) {
                Some(_) if rest.is_empty() => continue,
                Some(Some(kind)) => (format!("{kind}{rest}"), kind.split('.').count()),
                Some(None) => (format!("{}{rest}", Use::UNKNOWN), 1),
                None if chain.name == Use::OWN || chain.name == Use::PARENT => continue,
                None => (chain.name.clone(), 0),
            };
            let Some(node) = source.index_at(chain.range.start) else { continue };
            let length = name.len() as u32;
            let start = *starts.entry(name).or_insert_with_key(|name| {
                facts.names.push_str(name);
                facts.names.len() as u32 - length
            });
            let at = chain.range.start as u32;
            let line = source.line_of(chain.range.start) as u32;
            let name = start..start + length;
            let node = node as u32;
            let implied = implied as u8;
            facts.uses.push(Use { name, node, at, line, how: chain.how, implied });
        }
        for (start, at) in self.found.bodies.into_iter().rev() {
            if let Some(node) = source.index_at(start) {
                facts.bodies[node] = at as u32;
            }
        }
        for import in &mut self.found.imports {
            import.node = source.index_at(import.at as usize).unwrap_or(0) as u32;
        }
        facts.uses.shrink_to_fit();
        Facts { imports: self.found.imports, ..facts }
    }
}

/// Returns the index of each node's parent. `nodes` must be ordered by position, each before the nodes that it
/// contains.
fn parents(nodes: &[Node]) -> Vec<Option<u32>> {
    let mut parents = Vec::new();
    let mut open: Vec<u32> = Vec::new();
    for (index, node) in (0..).zip(nodes) {
        while open.pop_if(|outer| !nodes[*outer as usize].contains(node)).is_some() {}
        parents.push(open.last().copied());
        open.push(index);
    }
    parents
}

/// Moves the cursor past its current part. Returns whether there is another part.
fn next(cursor: &mut TreeCursor<'_>, above: &mut Vec<Level<'_>>) -> bool {
    while !cursor.goto_next_sibling() {
        if !cursor.goto_parent() || above.pop().is_none() {
            return false;
        }
    }
    true
}

/// Whether the name between `before` and `after` is called, or used as a decorator or a JSX tag.
pub fn is_call(before: &[u8], after: &[u8]) -> bool {
    let is_tag = before.ends_with(b"<") && (after.starts_with(b" ") || after.starts_with(b"/>"));
    let opens = [&b"("[..], b"::<", b"?.("].iter().any(|opening| after.starts_with(opening));
    opens || is_tag || before.ends_with(b"@") || before.ends_with(b"new ")
}

/// Returns the dotted type name in an annotation or, if `is_value`, the name that is called to construct the value.
fn type_in(syntax: &Syntax, text: &[u8], is_value: bool) -> Option<String> {
    let text = String::from_utf8_lossy(text).replace("::", ".");
    let mut text = if is_value { &text } else { text.trim_start_matches(['"', '\'']) };
    while let Some(rest) = [" "].iter().chain(syntax.type_wrappers).find_map(|wrapper| text.strip_prefix(wrapper)) {
        text = rest;
    }
    let (name, rest) =
        text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_' && c != '.').unwrap_or(text.len()));
    let is_constructed = rest.trim_start().starts_with(['(', '{', '<']) && !rest.contains(").");
    let is_own = matches!(name.split('.').next(), Some("self" | "this" | "cls" | "var"));
    (name.starts_with(char::is_alphabetic) && !is_own && (is_constructed || !is_value)).then(|| {
        name.trim_end_matches('.').replacen("Self", Use::OWN, usize::from(name.split('.').next() == Some("Self")))
    })
}

/// The text of a part's field, without quotes.
pub(crate) fn field_of(part: Part<'_>, field: &str, bytes: &[u8]) -> String {
    name_of(part.child_by_field_name(field), bytes).trim_matches(['"', '\'', '`']).to_owned()
}

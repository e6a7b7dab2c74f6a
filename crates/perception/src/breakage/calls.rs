//! Finds the calls that fitted a function before the change, and fit none of its signatures now.

use rustc_hash::FxHashSet;
use switchback_languages::{ClassScope, Lexeme, NodeKind, Signature, Tag, Token, Use};

use super::{BrokenUse, Fault, UseSearch};
use crate::graph::GraphNode;
use crate::modules::NameTarget;

/// How many times in a row a function may be imported under another name, and still be recognized.
const MOST_RENAMINGS: usize = 3;

impl<'g> UseSearch<'g> {
    /// The names of the functions whose parameters have changed, and the other names that they are imported under.
    pub(super) fn names_with_new_parameters(&self) -> FxHashSet<&'g str> {
        let graph = self.graph;
        let mut names: FxHashSet<_> = self.losses.signatures.keys().map(String::as_str).collect();
        for _ in 0..MOST_RENAMINGS {
            for import in graph.files().flat_map(|(file, _)| &graph.facts(file).imports) {
                if import.member.rsplit('.').next().is_some_and(|member| names.contains(member)) {
                    names.insert(&import.alias);
                }
            }
        }
        names
    }

    pub(super) fn mismatched_call(&mut self, file: u32, usage: &'g Use) -> Option<BrokenUse> {
        let graph = self.graph;
        let name = graph.facts(file).name(usage);
        let steps = self.resolver.steps(GraphNode { file, node: usage.node }, name);
        let depth = name.matches('.').count();
        let mut callees: Vec<_> = steps.get(depth)?.iter().map(NameTarget::node).collect::<Option<_>>()?;
        let callee = *callees.first().filter(|_| !self.is_test_title(&steps[0]))?;
        let node = graph.node(callee);
        let mut old =
            self.losses.signatures.get(node.name())?.iter().filter(|old| old.symbol == node.symbol).peekable();
        old.peek()?;

        let parsed = self.parse(file)?;
        let tokens = &parsed.code.tokens;
        let last = last_name(tokens, parsed.code.span(usage.at as usize..usize::MAX).start)?;
        let part = parsed.needed_part(last)?;
        let arguments = (graph.file(file).language.interface.arguments)(&parsed.code.source, part)?;
        let owners = depth.checked_sub(1).map_or(&[][..], |before| &steps[before]);
        let is_through_type = match tokens[..last] {
            [.., ref sign] if sign.is("::") => true,
            [.., ref object, ref dot] if dot.is(".") => {
                let is_type = |owner: &NameTarget| owner.node().is_some_and(|id| graph.node(id).kind == NodeKind::Type);
                let is_object =
                    object.has(Tag::Receiver) || name.starts_with(Use::PARENT) || usize::from(usage.implied) == depth;
                !is_object && owners.iter().all(is_type)
            }
            _ => true,
        };
        // Where arguments may be left out, any call that the old function could take counts as having fitted.
        old.find(|old| old.signature.is_lenient || old.signature.mismatch(&arguments, is_through_type).is_none())?;

        if node.kind == NodeKind::Function && !node.scope().is_empty() {
            callees.extend(self.other_implementations(callee, owners)?);
        }
        let signatures = self.signatures_of(&callees)?;
        let reasons = signatures.iter().map(|signature| signature.mismatch(&arguments, is_through_type));
        let reason = reasons.collect::<Option<Vec<_>>>()?.into_iter().next()?;
        let is_tolerated = arguments.is_unchecked || signatures.iter().any(|signature| signature.is_lenient);
        let fault = if is_tolerated { Fault::ToleratedMismatch(reason) } else { Fault::Mismatch(reason) };
        Some(self.broken_use(&parsed, part.start_byte(), node.name(), graph.path(callee), fault))
    }

    /// The overrides and overloads that a call of `method` on one of `owners` may reach. `None` if some are unknown.
    fn other_implementations(&mut self, method: GraphNode, owners: &[NameTarget]) -> Option<Vec<GraphNode>> {
        let graph = self.graph;
        let class = graph.facts(method.file).ancestors(method.node).next().map(|node| GraphNode { node, ..method });
        let mut types: Vec<_> = self.types_of(owners).iter().filter_map(NameTarget::node).collect();
        let name = graph.node(method).name();
        let has_overloads = graph.file(method.file).language.modules.class_scope == ClassScope::Methods;
        let is_constructor = graph.file(method.file).language.words(Tag::Constructor).contains(&name);
        if has_overloads {
            types.extend(class);
            types = self.relatives(&types)?;
        } else if !is_constructor {
            types = self.with_subtypes(&types);
        }
        let members = types.into_iter().flat_map(|id| self.resolver.member(NameTarget::Node(id), name));
        members.map(|member| member.node()).collect()
    }

    /// All the signatures of some definitions. `None` if one of them may be called in other ways too.
    fn signatures_of(&mut self, callees: &[GraphNode]) -> Option<Vec<Signature>> {
        let mut signatures = Vec::new();
        for callee in callees {
            let node = self.graph.node(*callee);
            let parsed = self.parse(callee.file)?;
            let source = &parsed.code.source;
            // A definition can be the fallback for an import, or be replaced later.
            let imports = &self.graph.facts(callee.file).imports;
            let is_imported = imports.iter().any(|import| import.alias == node.name() && !import.module.is_empty());
            let is_replaced = node.kind == NodeKind::Function
                && !source.language.modules.has_default_export
                && !source.language.modules.names_in_full
                && parsed.declarations.assigned.contains(node.name());
            if is_imported && node.scope().is_empty() || is_replaced || node.kind == NodeKind::Value {
                return None;
            }
            signatures.extend((source.language.interface.signatures)(source, node)?);
        }
        Some(signatures)
    }
}

/// The index of the last word of the dotted name that starts at `start`.
fn last_name(tokens: &[Token], start: usize) -> Option<usize> {
    let links = tokens.get(start + 1..)?.chunks_exact(2);
    let count = links.take_while(|link| link[0].is_any(&[".", "::", "?."]) && link[1].kind == Lexeme::Word).count();
    Some(start + 2 * count)
}

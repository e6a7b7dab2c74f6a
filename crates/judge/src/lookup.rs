//! Indexes the tokens and nodes of one file by name, so that a query about one function need not scan the whole file.

use std::collections::HashMap;
use std::sync::OnceLock;

use switchback_languages::{Node, Token};

use crate::change::ParsedFile;

/// Tables from a text to the indices of the tokens or nodes that have it, in order. Each is built on first use.
#[derive(Default)]
pub(crate) struct Lookup {
    tokens: OnceLock<PositionsByText>,
    names: OnceLock<PositionsByText>,
    symbols: OnceLock<PositionsByText>,
}

type PositionsByText = HashMap<String, Vec<usize>>;

fn table<'a>(keys: impl Iterator<Item = &'a str>) -> PositionsByText {
    let mut table = PositionsByText::new();
    for (index, key) in keys.enumerate() {
        match table.get_mut(key) {
            Some(indices) => indices.push(index),
            None => _ = table.insert(key.to_owned(), vec![index]),
        }
    }
    table
}

fn rows<'a>(table: &'a PositionsByText, key: &str) -> &'a [usize] {
    table.get(key).map_or(&[], Vec::as_slice)
}

impl ParsedFile {
    /// The indices of the tokens with this text.
    pub(crate) fn occurrences(&self, text: &str) -> &[usize] {
        rows(self.lookup.tokens.get_or_init(|| table(self.tokens.iter().map(|token| token.text.as_str()))), text)
    }

    pub(crate) fn mentions(&self, text: &str) -> bool {
        !self.occurrences(text).is_empty()
    }

    /// The smallest node around each token that has one of these texts, in source order and without duplicates.
    pub(crate) fn nodes_mentioning<'t>(&self, texts: impl IntoIterator<Item = &'t String>) -> Vec<&Node> {
        let tokens = texts.into_iter().flat_map(|text| self.occurrences(text));
        let mut indices: Vec<_> = tokens.filter_map(|at| self.source.index_at(self.tokens[*at].range.start)).collect();
        indices.sort_unstable();
        indices.dedup();
        indices.into_iter().map(|index| &self.source.nodes[index]).collect()
    }

    /// The nodes whose name is one of `tokens`, in source order and without duplicates.
    pub(crate) fn nodes_named_in(&self, tokens: &[Token]) -> Vec<&Node> {
        let mut nodes: Vec<_> = tokens.iter().flat_map(|token| self.nodes_named(&token.text)).collect();
        nodes.sort_by_key(|node| (node.range.start, node.range.end));
        nodes.dedup();
        nodes
    }

    /// The nodes whose symbol ends in `name`.
    pub(crate) fn nodes_named(&self, name: &str) -> impl Iterator<Item = &Node> + use<'_> {
        let names = self.lookup.names.get_or_init(|| table(self.source.nodes.iter().map(Node::name)));
        rows(names, name).iter().map(|index| &self.source.nodes[*index])
    }

    /// The nodes with this whole symbol.
    pub(crate) fn namesakes(&self, symbol: &str) -> impl Iterator<Item = &Node> + use<'_> {
        let symbols = self.lookup.symbols.get_or_init(|| table(self.source.nodes.iter().map(|node| &*node.symbol)));
        rows(symbols, symbol).iter().map(|index| &self.source.nodes[*index])
    }
}

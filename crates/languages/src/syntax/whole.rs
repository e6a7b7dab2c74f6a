//! A whole file as one node, for a worker that writes it or adds to it.

use std::sync::Arc;

use switchback_events::{Edit, RepoPath};

use crate::syntax::indent::with_line_ends;
use crate::{Language, Node, NodeKind, Refusal, Source};

impl Source {
    /// The symbol of a whole file.
    pub const FILE: &str = "<file>";

    /// Like [`Source::parse`] or [`Source::text_file`], but the first node is always a region. In a code file, that
    /// region covers the whole file.
    pub fn whole(path: &RepoPath, bytes: Arc<[u8]>) -> Option<Self> {
        let mut source =
            if Language::of(path).is_some() { Self::parse(path, bytes) } else { Self::text_file(path, bytes) }?;
        if source.nodes.first().is_none_or(|node| node.symbol != Self::FILE) {
            let range = source.line_start(1)..source.bytes.len();
            let lines = 1..=source.line_count();
            source.nodes.insert(
                0,
                Node { symbol: Self::FILE.into(), nth: 0, kind: NodeKind::Region, range, lines, test: false },
            );
        }
        Some(source)
    }

    /// Merges a reply into the file. A reply that has all of the file's definitions replaces the file. Otherwise each
    /// definition replaces the one with the same name or is appended, and the imports are added.
    pub fn merge_reply(&self, reply: &str) -> Result<Vec<Edit>, Refusal> {
        let old = str::from_utf8(&self.bytes).map_err(|_| Refusal::NotUtf8)?;
        let reply = format!(
            "{}\n",
            reply.trim_start_matches('\u{feff}').trim_matches(['\r', '\n']).trim_end().replace("\r\n", "\n")
        );
        let replaced = || {
            let new = [&old[..self.line_start(1)], &with_line_ends(&reply, old, self.newline_at(1))].concat();
            Vec::from_iter((new != old).then(|| Edit::between(&self.path, old.as_bytes(), new.as_bytes())))
        };
        // Only a reply with markup can stand for a whole component.
        if self.dialect.is_component && reply.starts_with('<') {
            return Some(replaced()).filter(|edits| self.parses_after(edits)).ok_or(Refusal::DoesNotParse);
        }
        let fragment = self.parse_code(&reply);
        if fragment.as_ref().is_some_and(|fragment| !fragment.errors().is_empty()) {
            return Err(Refusal::DoesNotParse);
        }
        let ours = self.top_level();
        let theirs = fragment.as_ref().map(Self::top_level).unwrap_or_default();
        let same_named = |name: &Name<'_>| ours.iter().find(|(own, _)| own == name).map(|(_, node)| *node);
        let has_definitions = ours.iter().any(|(_, node)| node.defines());
        let mut needed = ours.iter().filter(|(_, node)| node.defines() || !has_definitions);
        let is_whole = needed.all(|(wanted, _)| theirs.iter().any(|(name, _)| name == wanted));
        let (Some(fragment), false, Some((_, last))) = (&fragment, is_whole && !self.dialect.is_component, ours.last())
        else {
            return if self.dialect.is_component { Err(Refusal::DoesNotParse) } else { Ok(replaced()) };
        };
        let mut edits = Vec::new();
        for (name, node) in &theirs {
            let code = &reply[fragment.line_start(fragment.lead_start(node)).min(node.range.start)..node.range.end];
            match same_named(name) {
                Some(existing) if node.defines() => edits.extend(self.rewrite(existing, code)?),
                Some(_) => {}
                None if node.kind == NodeKind::Import => edits.insert(0, self.import(last, code)),
                None => edits.extend(self.insert_after(last, code)?),
            }
        }
        Ok(edits)
    }

    fn top_level(&self) -> Vec<(Name<'_>, &Node)> {
        let nodes = || self.nodes.iter().filter(|node| node.kind != NodeKind::Region && !node.range.is_empty());
        let name = |node: &'_ Node| {
            let text = self.text(node).unwrap_or_default().trim();
            let heading = (self.language.syntax.block_heading)(text);
            (node.symbol.clone(), if node.defines() { heading.unwrap_or_default() } else { text })
        };
        nodes().filter(|inner| !nodes().any(|outer| outer.contains(inner))).map(|outer| (name(outer), outer)).collect()
    }
}

/// Identifies a top-level node: its symbol, and the text that distinguishes an `impl`, an import or a statement from
/// others with that symbol.
type Name<'a> = (String, &'a str);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_replaces_the_file_or_joins_it() {
        let old = "import os\n\n\ndef f():\n    return 1\n\n\ndef g():\n    return 2\n";
        for (old, reply, expected) in [
            ("", "def f(): pass", "def f(): pass\n".to_owned()),
            (old, "def g(): pass\ndef f(): pass", "def g(): pass\ndef f(): pass\n".into()),
            (old, "import re\n# So.\ndef h(): pass", old.replace("os", "os\nimport re") + "\n\n# So.\ndef h(): pass\n"),
            (old, "import os\ndef f():\n  return 3", old.replace('1', "3")),
            ("from .a import a\n", "from .b import b", "from .b import b\nfrom .a import a\n".into()),
            ("x = 1\r\n", "x = 2\ny = 3", "x = 2\r\ny = 3\r\n".into()),
        ] {
            let edits =
                Source::whole(RepoPath::new("a.py"), old.as_bytes().into()).unwrap().merge_reply(reply).unwrap();
            assert_eq!(String::from_utf8(Edit::apply(old.as_bytes(), &edits).unwrap()).unwrap(), expected);
        }
    }
}

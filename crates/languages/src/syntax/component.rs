//! Files of Vue and Svelte, in which the code is in `<script>` elements and the rest is markup.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::{Node, NodeKind, Source};

impl Source {
    /// The symbol of the lines of a component that are outside its scripts.
    pub const MARKUP: &str = "<markup>";

    /// The ranges of a component's scripts.
    pub(crate) fn scripts(&self) -> Vec<Range<usize>> {
        scripts(&self.bytes)
    }

    /// The nodes that cover a component's markup.
    pub fn markup(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.kind == NodeKind::Region && node.symbol == Self::MARKUP)
    }
}

/// The content of each `<script>` element that holds JavaScript or TypeScript.
fn scripts(bytes: &[u8]) -> Vec<Range<usize>> {
    static ELEMENT: LazyLock<Regex> = LazyLock::new(|| {
        let attributes = r#"(?:\s(?:"[^"]*"|'[^']*'|[^>"'])*)?"#;
        // In the middle of a line, such a tag is more likely part of a string.
        let start = r"(?:^(?:\xEF\xBB\xBF)?|>)[ \t]*";
        Regex::new(&format!(r"(?ms-u)<!--.*?-->|{start}<script({attributes})>(.*?)</script\s*"))
            .expect("a valid pattern")
    });
    static KIND: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"\s(?:lang|type)\s*=\s*["']?([\w/+]+)"#).expect("a valid pattern"));
    let is_code = |attributes: &[u8]| {
        let kinds = ["js", "ts", "typescript", "module", "text/javascript", "text/typescript"].map(str::as_bytes);
        !attributes.ends_with(b"/") && KIND.captures(attributes).is_none_or(|kind| kinds.contains(&&kind[1]))
    };
    let elements = ELEMENT.captures_iter(bytes).filter_map(|found| found.get(1).zip(found.get(2)));
    elements.filter(|(attributes, _)| is_code(attributes.as_bytes())).map(|(_, content)| content.range()).collect()
}

/// Overwrites all but the scripts and the line feeds with spaces, so that the code keeps its offsets and its lines.
pub(super) fn blank_markup(bytes: &mut [u8]) {
    let mut start = 0;
    for script in scripts(bytes).into_iter().chain(std::iter::once(bytes.len()..bytes.len())) {
        for byte in bytes[start..script.start].iter_mut().filter(|byte| **byte != b'\n') {
            *byte = b' ';
        }
        start = script.end;
    }
}

#[cfg(test)]
mod tests {
    use switchback_events::{Edit, RepoPath};

    use super::*;

    const VUE: &str = "<template>\n  <p>{{ fee(1) }}</p>\n</template>\n<!-- <script>old(</script> -->\n\
        <script setup lang=\"ts\" generic=\"T extends A<B>\">\nimport { rate } from './rate'\n\nfunction fee(days: number) {\n  \
        return days - rate\n}\n</script>\n<script type=\"application/ld+json\">{ \"a\": 1, \"b\": 2 }</script>\n";

    fn parse(text: &str) -> Source {
        Source::parse(RepoPath::new("Fee.vue"), text.as_bytes().into()).unwrap()
    }

    fn rewritten(source: &Source, symbol: &str, reply: &str) -> String {
        let node = source.nodes.iter().find(|node| node.symbol == symbol).unwrap();
        String::from_utf8(Edit::apply(&source.bytes, &source.rewrite(node, reply).unwrap()).unwrap()).unwrap()
    }

    #[test]
    fn scripts_are_code_and_the_rest_is_markup() {
        for text in [VUE.to_owned(), format!("\u{feff}{}", VUE.replace('\n', "\r\n"))] {
            let source = parse(&text);
            let nodes = Vec::from_iter(source.nodes.iter().map(|node| format!("{} {:?}", node.symbol, node.lines)));
            assert_eq!(nodes, ["<markup> 1..=4", "rate 6..=6", "fee 8..=10", "<markup> 12..=12"]);
            assert!(source.errors().is_empty());
        }
        assert_eq!(parse("\u{feff}<script>let a;</script><script module>let b</script>").nodes.len(), 2);
        assert_ne!(parse("<script>let a</script><p/>").shape(), parse("<script>let a</script><b/>").shape());
    }

    #[test]
    fn a_rewrite_keeps_the_rest_of_the_file() {
        let source = parse(VUE);
        let mended = VUE.replace("days - rate", "days * rate");
        let reply = "function fee(days: number) {\n  return days * rate\n}";
        assert_eq!(rewritten(&source, "fee", reply), mended);
        assert_eq!(
            rewritten(&source, Source::MARKUP, &VUE[..VUE.find("\n<script setup").unwrap()].replace('1', "2")),
            VUE.replacen('1', "2", 1)
        );
        let whole = Source::whole(&source.path, source.bytes.clone()).unwrap();
        assert_eq!(rewritten(&whole, Source::FILE, reply), mended);
        assert_eq!(rewritten(&whole, Source::FILE, &mended), mended);
        assert!(source.rewrite(&source.nodes[2], "function fee( {").is_err());
    }
}

use switchback_state::State;
use switchback_syntax::Kind;

use crate::rank::definition_of;
use crate::{Found, Index, RedTest};

/// In bytes, besides what the worker asked for.
const BUDGET: usize = 6000;

/// What a worker needs to see besides the node: the nodes that it `asked` for, the red tests, the file's imports and
/// what the node uses. Each piece is a whole node or a marked signature, under a line that says where it is from.
pub fn context(index: &Index, state: &State, target: &Found, red: &[RedTest<'_>], asked: &[Found]) -> String {
    let piece = |found: &Found, what: &str, whole: bool| {
        let (source, node) = (&found.source, found.node());
        let text = source.text(node).filter(|text| whole || text.lines().count() <= 12);
        let text = text.map(str::to_owned).or_else(|| Some(format!("{}\n[… body cut …]", source.signature(node)?)))?;
        Some(format!("--- {what}: {} in {}\n{}\n", node.symbol, source.path, text.replace("\r\n", "\n")))
    };
    let file = &target.source;
    let imports: Vec<_> = file
        .nodes
        .iter()
        .filter(|it| it.kind == Kind::Import && *it != target.node())
        .filter_map(|it| file.text(it))
        .collect();
    let mut pieces: Vec<String> = Vec::new();
    pieces.extend(
        red.iter()
            .filter_map(|test| definition_of(index, state, test))
            .filter_map(|it| piece(&it, "failing test", true)),
    );
    pieces.extend((!imports.is_empty()).then(|| format!("--- imports of {}\n{}\n", file.path, imports.join("\n"))));
    for class in Found::all(file).filter(|it| it.node().contains(target.node())) {
        pieces.extend(
            class.source.signature(class.node()).map(|text| format!("--- it is inside\n{text}\n[… body cut …]\n")),
        );
    }
    let used = index.uses(state, target);
    let apart = used.iter().filter(|it| {
        it.source.path != file.path || !it.node().contains(target.node()) && !target.node().contains(it.node())
    });
    pieces.extend(apart.filter(|it| !it.node().test).filter_map(|it| piece(it, "it uses", false)));

    let (mut kept, mut left_out): (Vec<String>, usize) = (Vec::new(), 0);
    for piece in pieces {
        if kept.iter().map(String::len).sum::<usize>() + piece.len() > BUDGET {
            left_out += 1;
        } else if !kept.contains(&piece) {
            kept.push(piece);
        }
    }
    kept.extend((left_out > 0).then(|| format!("[… {left_out} more pieces cut …]\n")));
    asked.iter().filter_map(|it| piece(it, "asked for", true)).chain(kept).collect()
}

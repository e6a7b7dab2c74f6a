use super::probing::{before_statement, first_statement};
use crate::language::quoted;
use crate::{Body, Insertion, Instrumentation, Source};

/// Python's instrumentation. The runner's plugin measures coverage itself, so no coverage code is inserted.
pub(super) const INSTRUMENTATION: Instrumentation =
    Instrumentation { prelude: ["", ""], record: "", ran: "", tests: None, switch: |_, _| None, footprints };

/// The runtime lives among the built-in names, so that a module has no new name.
fn footprints(source: &Source, _file_site: usize, bodies: &[(usize, Body<'_>)]) -> Vec<Insertion> {
    let runtime = quoted(include_str!("footprints.py"));
    let prelude = format!("hasattr(__import__('builtins'), '_sb_ran') or exec({runtime}, {{}})");
    let marks = bodies.iter().map(|(site, body)| (body.part, format!("{site} in _sb_seen or _sb_ran({site})")));
    let insertion = |(block, code): (_, String)| {
        let at = first_statement(block)?;
        Some((at, before_statement(source, at, &code)))
    };
    [(source.root(), prelude)].into_iter().chain(marks).filter_map(insertion).collect()
}

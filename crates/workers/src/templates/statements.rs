//! Templates for a missing guard, return or update, and for a statement in the wrong place.

use switchback_languages::{NodeKind, Part, Role};

use super::site::{TemplateSite, choice, fill, line, members};

pub(super) fn propose(site: &TemplateSite<'_>) {
    if site.request.node.kind != NodeKind::Function {
        return;
    }
    for (index, block) in site.all(Role::Block).enumerate().take(200) {
        let starts_line = |statement: &Part<'_>| {
            site.source.line_start(line(*statement)) + site.source.indent_of(line(*statement)).len()
                == statement.start_byte()
        };
        let is_docstring =
            |statement: &Part<'_>| statement.named_child(0).is_some_and(|first| site.is(Role::Text, first));
        let statements: Vec<_> =
            members(block).into_iter().filter(|statement| starts_line(statement) && !is_docstring(statement)).collect();
        let in_loop = std::iter::successors(block.parent(), Part::parent).any(|ancestor| site.is(Role::Loop, ancestor));
        for (position, statement) in
            statements.iter().copied().enumerate().filter(|(_, statement)| site.is_live(*statement))
        {
            let is_last = position + 1 == statements.len();
            guards(site, statement, index == 0 && position == 0, in_loop);
            updates(site, statement, position == 0, is_last);
            if is_last {
                returns(site, statement, index == 0);
            }
            moves(site, statement, statements.get(position + 1).copied(), position > 0);
        }
    }
}

fn leaves(site: &TemplateSite<'_>, statement: Part<'_>) -> bool {
    ["return", "raise", "throw", "break", "continue"]
        .iter()
        .any(|word| site.text(statement).starts_with(word.as_bytes()))
}

/// Inserts a guard before `statement`. Before a function's first statement it checks a parameter; elsewhere, a variable
/// on the statement's first line.
fn guards(site: &TemplateSite<'_>, statement: Part<'_>, is_first: bool, in_loop: bool) {
    let idioms = site.idioms;
    let range = if is_first {
        site.request.node.range.start..statement.start_byte()
    } else {
        statement.start_byte()..site.source.line_end(line(statement))
    };
    let variables = site.variables_in(range);
    for variable in &variables {
        let tests = idioms.absent.iter().map(|(absent, _)| (*absent, 0.0)).chain([("$a == 0", 0.2), ("$a < 0", 0.6)]);
        for (test, rarity) in tests {
            let size = if is_first { 3.5 } else { 4.6 } + rarity + choice(variables.len());
            let values = idioms.defaults.iter().map(|default| default.as_bytes()).chain([*variable]);
            let exits = values.map(|value| fill(idioms.returning, value, b"")).chain(
                ["continue", "break"]
                    .iter()
                    .filter(|_| in_loop)
                    .map(|word| fill(&idioms.returning.replace("return ", ""), word.as_bytes(), b"")),
            );
            for (rank, exit) in exits.enumerate() {
                site.insert(
                    statement,
                    false,
                    &fill(idioms.guard, &fill(test, variable, b""), &exit),
                    size + 0.03 * rank as f64,
                )
            }
        }
    }
}

/// Inserts a forgotten update next to `statement`. These mostly belong at the start or the end of a block.
fn updates(site: &TemplateSite<'_>, statement: Part<'_>, is_first: bool, is_last: bool) {
    let variables = site.variables_at(statement);
    let size = if is_first || is_last { 4.2 } else { 4.8 };
    for idiom in site.idioms.statements {
        let slots = idiom.matches('$').count();
        let pairs = variables
            .iter()
            .flat_map(|a| variables.iter().map(move |b| (a, b)))
            .filter(|(a, b)| (a != b) == (slots == 2));
        for code in pairs.map(|(a, b)| fill(idiom, a, b)) {
            let size = size + slots as f64 * choice(variables.len()) * 0.6;
            site.insert(statement, false, &code, size);
            if is_last && !leaves(site, statement) {
                site.insert(statement, true, &code, size);
            }
        }
    }
}

/// Adds a missing `return` at the end of a block, for a result that is computed and then dropped.
fn returns(site: &TemplateSite<'_>, last: Part<'_>, ends_function: bool) {
    if leaves(site, last) {
        return;
    }
    if let [value] = members(last)[..]
        && last.kind() == "expression_statement"
        && !site.is(Role::Assignment, value)
    {
        site.replace(last, &fill(site.idioms.returning, site.text(value), b""), if ends_function { 1.5 } else { 2.2 });
    }
    let variables = site.variables_at(last);
    let values = variables.iter().copied().chain(site.idioms.defaults.iter().map(|default| default.as_bytes()));
    for value in values {
        site.insert(
            last,
            true,
            &fill(site.idioms.returning, value, b""),
            if ends_function { 2.0 } else { 4.0 } + choice(variables.len()),
        );
    }
}

fn moves(site: &TemplateSite<'_>, statement: Part<'_>, next: Option<Part<'_>>, has_previous: bool) {
    let source = site.source;
    let first = line(statement);
    let last = statement.end_position().row + 1;
    if let Some(next) = next {
        let between = &source.bytes[statement.end_byte()..next.start_byte()];
        site.splice(
            statement.start_byte()..next.end_byte(),
            &[site.text(next), between, site.text(statement)].concat(),
            3.8,
        );
    }
    // Removing a check or a call would gut the code, so remove only a stray assignment or jump.
    let is_stray = matches!(site.text(statement), b"break" | b"continue" | b"break;" | b"continue;")
        || members(statement)
            .first()
            .is_some_and(|first| site.is(Role::Assignment, *first) || site.is(Role::Operation, *first));
    if is_stray && (has_previous || next.is_some()) {
        site.splice(source.line_start(first)..source.line_start(last + 1), b"", 4.4);
    }
    // Where indentation is the only mark of a block, one line is easily a level too deep or too shallow.
    if first == last && has_previous && !source.language.syntax.indented.is_empty() {
        let indent = source.indent_of(first);
        let unit = source.indent_unit(first);
        let shallower = indent.strip_suffix(unit).filter(|_| next.is_none()).map(str::to_owned);
        let previous = (1..first).rev().find(|line| !source.line(*line).trim_ascii().is_empty()).unwrap_or(first);
        let deeper = (source.indent_of(previous).len() > indent.len()).then(|| format!("{indent}{unit}"));
        for indent in shallower.into_iter().chain(deeper) {
            site.splice(
                source.line_start(first)..statement.end_byte(),
                &[indent.as_bytes(), site.text(statement)].concat(),
                3.0,
            );
        }
    }
}

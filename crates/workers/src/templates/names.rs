//! Templates for a wrong variable, field, function or keyword.

use std::collections::BTreeSet;

use switchback_languages::{NodeKind, Part, Role};

use super::site::{TemplateSite, choice};

/// The most fields or functions to try in place of one. Those with the most similar names are chosen.
const MOST_NAMES: usize = 8;

pub(super) fn propose(site: &TemplateSite<'_>) {
    let source = site.source;
    let node = site.request.node;
    for part in source.parts(node).filter(|part| {
        part.child_count() == 0
            && site.is_live(*part)
            && !part.kind().contains("string")
            && !site.is(Role::Label, *part)
    }) {
        let groups =
            site.idioms.twins.iter().filter(|group| group.iter().any(|member| member.as_bytes() == site.text(part)));
        for group in groups {
            for twin in group.iter() {
                site.replace(part, twin.as_bytes(), 1.2 + choice(group.len() - 1));
            }
        }
    }
    let constants: Vec<_> = source
        .nodes
        .iter()
        .filter(|other| other.kind == NodeKind::Value && !other.test && *other != node)
        .map(|node| node.name().as_bytes())
        .collect();
    for part in site.uses() {
        let others = site.variables_at(part);
        let is_new =
            std::iter::successors(Some(part), Part::parent).take(3).any(|ancestor| site.is(Role::Binding, ancestor));
        for (rank, other) in others.iter().enumerate() {
            site.replace(part, other, if is_new { 3.6 } else { 1.8 } + choice(others.len()) + 0.03 * rank as f64);
        }
    }
    for part in source.parts(node).filter(|part| site.is_name(*part) && constants.contains(&site.text(*part))).take(50)
    {
        similar(site, part, constants.iter().copied(), 2.0);
    }

    // Replace fields with fields and methods with methods, choosing from all that the file uses.
    let everywhere = source.roles(0..source.bytes.len());
    let callees: BTreeSet<_> =
        everywhere.iter().filter(|(role, _)| *role == Role::Callee).map(|(_, part)| part.end_byte()).collect();
    let is_called = |part: Part<'_>| callees.contains(&part.end_byte());
    let defined = |method: bool| {
        let functions = source
            .nodes
            .iter()
            .filter(move |node| node.kind == NodeKind::Function && !node.test && node.symbol.contains('.') == method);
        functions.map(|function| function.name().as_bytes())
    };
    for part in site.each(Role::Member) {
        let alike =
            everywhere.iter().filter(|(role, other)| *role == Role::Member && is_called(*other) == is_called(part));
        let methods = defined(true).filter(|_| is_called(part));
        similar(site, part, alike.map(|(_, other)| site.text(*other)).chain(methods), 2.0);
    }
    for part in site.each(Role::Callee).filter(|callee| callee.child_count() == 0) {
        similar(site, part, defined(false), 2.4);
    }
}

pub(super) fn similar<'a>(site: &TemplateSite<'_>, part: Part<'_>, names: impl Iterator<Item = &'a [u8]>, size: f64) {
    let own = String::from_utf8_lossy(site.text(part));
    let scored = names
        .collect::<BTreeSet<_>>()
        .into_iter()
        .map(|name| (strsim::normalized_damerau_levenshtein(&own, &String::from_utf8_lossy(name)), name));
    let mut scored: Vec<_> = scored.collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (likeness, name) in scored.into_iter().take(MOST_NAMES + 1) {
        site.replace(part, name, size + 1.5 * (1.0 - likeness));
    }
}

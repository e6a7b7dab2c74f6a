//! Templates for a wrong operator, for operands or arguments in the wrong order, and for an extra operand.

use switchback_languages::{Part, Role};

use super::site::{TemplateSite, fill, members};

pub(super) fn propose(site: &TemplateSite<'_>) {
    for part in site.each(Role::Operation) {
        for operator in part.children(&mut part.walk()).filter(|child| !child.is_named()) {
            other_operators(site, operator, 0.0);
        }
        let Some((left, operator, right)) = site.operation(part) else { continue };
        let operator = site.text(operator);
        if operator.ends_with(b"=") && !matches!(operator, b"<=" | b">=" | b"==" | b"!=") {
            continue;
        }
        // An equality test against a number may have been meant as the bound of a range.
        if let (b"==", Some(Ok(number))) = (operator, str::from_utf8(site.text(right)).ok().map(str::parse::<i32>)) {
            let left = site.text(left);
            let number = i64::from(number);
            for bound in [format!("$a <= {}", number + 1), format!("$a >= {}", number - 1)] {
                site.replace(part, &fill(&bound, left, b""), 2.8);
            }
        }
        // Swap operands, except for these operators. `+` also joins sequences and `and` evaluates in order, so their
        // order can matter.
        if !matches!(operator, b"==" | b"!=" | b"*" | b"&" | b"|" | b"^" | b"<" | b">" | b"<=" | b">=") {
            swap(site, left, right, 2.0);
        }
        if matches!(operator, b"+" | b"-" | b"*" | b"/" | b"//" | b"%" | b"and" | b"or" | b"&&" | b"||") {
            site.replace(part, site.text(left), if site.text(right) == b"1" { 1.6 } else { 3.0 });
            site.replace(part, site.text(right), if site.text(left) == b"1" { 1.6 } else { 3.0 });
        }
    }
    let updates = |part: &Part<'_>| {
        let before = site.variables_in(site.request.node.range.start..part.start_byte());
        members(*part).first().is_some_and(|target| target.child_count() > 0 || before.contains(&site.text(*target)))
    };
    for part in site.each(Role::Assignment).filter(updates) {
        for operator in part.children(&mut part.walk()).filter(|child| child.kind() == "=") {
            other_operators(site, operator, 0.6);
        }
    }
    for part in site.each(Role::Unary) {
        for operand in members(part) {
            site.replace(part, site.text(operand), 2.0);
        }
    }
    for list in site.each(Role::List) {
        let mut members = members(list);
        members.retain(|member| !member.kind().contains("keyword") && !member.kind().contains("splat"));
        for (index, first) in members.iter().enumerate().take(6) {
            for (distance, second) in members[index + 1..].iter().enumerate().take(3) {
                swap(site, *first, *second, 1.6 + 0.5 * distance as f64);
            }
        }
    }
}

/// Replaces an operator with each other one in its group. Neighbours in a group are the most likely to be confused.
fn other_operators(site: &TemplateSite<'_>, operator: Part<'_>, rarity: f64) {
    // `=` is in the bitwise group too, but is hardly ever a mistake for a bitwise operator.
    let groups = site.idioms.operators.iter().filter(|group| rarity == 0.0 || group.contains(&"+="));
    for group in groups {
        let Some(own) = group.iter().position(|member_text| member_text.as_bytes() == site.text(operator)) else {
            continue;
        };
        for (index, other) in group.iter().enumerate() {
            site.replace(
                operator,
                other.as_bytes(),
                rarity
                    + if index / 2 == own / 2 && rarity == 0.0 { 1.0 } else { 1.8 + 0.15 * index.abs_diff(own) as f64 },
            );
        }
    }
}

fn swap(site: &TemplateSite<'_>, first: Part<'_>, second: Part<'_>, size: f64) {
    let between = &site.source.bytes[first.end_byte()..second.start_byte()];
    site.splice(first.start_byte()..second.end_byte(), &[site.text(second), between, site.text(first)].concat(), size);
}

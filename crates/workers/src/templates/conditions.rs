//! Templates for a condition that is reversed, too narrow or too wide.

use switchback_languages::Role;

use super::site::{TemplateSite, choice, fill};

pub(super) fn propose(site: &TemplateSite<'_>) {
    let idioms = site.idioms;
    for part in site.each(Role::Condition) {
        let own = site.text(part);
        if !site.is(Role::Unary, part) {
            site.replace(part, &fill(idioms.not, &site.atom(part), b""), 2.4);
        }
        let is_either =
            site.operation(part).is_some_and(|(_, operator, _)| matches!(site.text(operator), b"or" | b"||"));
        let conjunct = if is_either { site.atom(part) } else { own.to_vec() };
        let variables = site.variables_at(part);
        let inside = site.variables_in(part.byte_range());
        for variable in &variables {
            // A variable that the condition already uses is the most likely to need a presence check.
            let size = if inside.contains(variable) { 2.6 } else { 3.2 } + choice(variables.len());
            for (absent, present) in idioms
                .absent
                .iter()
                .map(|(absent, present)| (fill(absent, variable, b""), fill(present, variable, b"")))
            {
                if matches!(own, b"True" | b"true") {
                    site.replace(part, &present, size - 0.5);
                    continue;
                }
                if own != absent && own != present {
                    site.replace(part, &fill(idioms.or, &absent, own), size);
                    site.replace(part, &fill(idioms.and, &present, &conjunct), size);
                }
                // A test of truthiness is easily confused with a test of presence.
                if [*variable, &fill(idioms.not, variable, b"")[..]].contains(&own)
                    || own.ends_with(b" None") && inside.contains(variable)
                {
                    site.replace(part, &absent, 2.2);
                    site.replace(part, &present, 2.2);
                }
            }
            for other in variables.iter().filter(|other| *other != variable && inside.contains(variable)) {
                for comparison in
                    ["$a < $b", "$a > $b", "$a == $b", "$a != $b"].map(|idiom| fill(idiom, variable, other))
                {
                    site.replace(part, &fill(idioms.and, &conjunct, &comparison), size + 2.6);
                    site.replace(part, &fill(idioms.or, own, &comparison), size + 2.6);
                }
            }
        }
    }
}

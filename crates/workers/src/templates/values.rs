//! Templates for a value that is slightly wrong: off by one, missing a bound, or with a conversion too many or too few.

use switchback_languages::{Part, Role};

use super::site::{TemplateSite, choice, fill, members};

pub(super) fn propose(site: &TemplateSite<'_>) {
    for part in site.each(Role::Number) {
        number(site, part);
    }
    for part in site.each(Role::Index) {
        off_by_one(site, part, 1.8);
    }
    for part in site.each(Role::Value).chain(site.each(Role::Result)) {
        off_by_one(site, part, 3.0);
    }
    for part in [Role::Value, Role::Result, Role::Iterable].into_iter().flat_map(|role| site.each(role)) {
        if !site.is(Role::Number, part) && !site.is(Role::Text, part) {
            wrap(site, part);
        }
    }
    // Add a `min` or `max`, to keep the best value so far or to clamp at zero.
    for assignment in site.each(Role::Assignment) {
        let [target, .., value] = members(assignment)[..] else { continue };
        for extreme in site.idioms.extremes {
            site.replace(value, &fill(extreme, site.text(target), site.text(value)), 3.0);
            site.replace(value, &fill(extreme, &receiver(site, extreme, value), b"0"), 3.4);
        }
    }
    for call in site.each(Role::Call) {
        let [callee, .., arguments] = members(call)[..] else { continue };
        let inner = match members(arguments)[..] {
            [only] => Some(only),
            [] => members(callee).first().copied(),
            _ => None,
        };
        if let Some(inner) = inner {
            site.replace(call, &site.atom(inner), 2.8);
        }
    }
    for part in site.each(Role::Result) {
        result(site, part);
    }
    // A literal where a variable belongs.
    for part in site.each(Role::Number).chain(site.each(Role::Text).filter(|text| site.is(Role::Value, *text))) {
        let variables = site.variables_at(part);
        for variable in variables.iter() {
            site.replace(part, variable, 3.6 + choice(variables.len()));
        }
    }
}

/// `value` as the first operand of `idiom`, which may call a method on it.
fn receiver(site: &TemplateSite<'_>, idiom: &str, value: Part<'_>) -> Vec<u8> {
    if idiom.contains("($a") || idiom.contains("[$a") { site.text(value).to_vec() } else { site.atom(value) }
}

fn number(site: &TemplateSite<'_>, part: Part<'_>) {
    let text = String::from_utf8_lossy(site.text(part));
    let (digits, suffix) = text.split_at(text.find(|c: char| c.is_alphabetic()).unwrap_or(text.len()));
    let Some(value) = digits.replace('_', "").parse::<f64>().ok().filter(|value| *value < 1e15) else { return };
    let is_float = digits.contains('.');
    // A large round number was probably meant to be round, so changing it by one is unlikely to be the fix.
    let step = if value >= 100.0 && value % 100.0 == 0.0 { 5.5 } else { 1.5 };
    for (new, size) in [
        (value + 1.0, step),
        (value - 1.0, step),
        (0.0, 2.4),
        (1.0, 2.4),
        (value * 10.0, 3.2),
        (value / 10.0, 3.2),
        (value * 2.0, 3.6),
        (value / 2.0, 3.6),
        (value + 2.0, step + 2.0),
    ] {
        let rounded = (new * 1e9).round() / 1e9;
        if is_float || new.fract() == 0.0 {
            let spelled = if is_float { format!("{rounded:?}{suffix}") } else { format!("{rounded}{suffix}") };
            site.replace(part, spelled.as_bytes(), size + if new < 0.0 { 0.8 } else { 0.0 });
        }
    }
}

fn off_by_one<'a>(site: &TemplateSite<'a>, part: Part<'a>, size: f64) {
    let operator = |part: Part<'a>| site.operation(part).map(|(_, operator, _)| site.text(operator));
    let is_sum = |part: Part<'a>| matches!(operator(part), Some(b"+" | b"-"));
    let ends_in_number = site.operation(part).is_some_and(|(_, _, right)| is_sum(part) && site.is(Role::Number, right));
    let is_numeric =
        !["string", "list", "dict", "tuple", "true", "false", "none", "bool", "compar", "lambda", "closure"]
            .iter()
            .any(|kind| part.kind().contains(kind));
    // A wrong constant is better fixed where it is defined, so this edit counts as larger for one.
    let size = if site.text(part).iter().any(u8::is_ascii_lowercase) { size } else { size + 1.0 };
    // Skip a number, which is changed in place, and the operands of a sum, which is changed as a whole.
    if is_numeric && !site.is(Role::Number, part) && !ends_in_number && !part.parent().is_some_and(is_sum) {
        let text = if matches!(operator(part), Some(b"+" | b"-" | b"*" | b"/" | b"//" | b"%")) {
            site.text(part).to_vec()
        } else {
            site.atom(part)
        };
        for idiom in ["$a + 1", "$a - 1"].iter() {
            site.replace_loosely(part, &fill(idiom, &text, b""), size);
        }
    }
}

fn wrap<'a>(site: &TemplateSite<'a>, part: Part<'a>) {
    let put = |idiom: &str, other: &[u8], size: f64| {
        let new = fill(idiom, &receiver(site, idiom, part), other);
        if idiom.contains(' ') { site.replace_loosely(part, &new, size) } else { site.replace(part, &new, size) }
    };
    for wrapper in site.idioms.wrappers.iter() {
        put(wrapper, b"", 4.3);
    }
    let variables = site.variables_at(part);
    for (idiom, variable) in
        site.idioms.combiners.iter().flat_map(|idiom| variables.iter().map(move |variable| (idiom, variable)))
    {
        put(idiom, variable, 4.6 + choice(variables.len()));
    }
}

/// Replaces a returned value with a different one altogether.
fn result(site: &TemplateSite<'_>, part: Part<'_>) {
    let variables = site.variables_at(part);
    let size = 3.2 + choice(variables.len());
    for default in site.idioms.defaults.iter() {
        site.replace(part, default.as_bytes(), 3.4);
    }
    for variable in variables {
        site.replace(part, variable, size);
        match site.text(part) {
            b"[]" => site.replace(part, &fill("[$a]", variable, b""), size),
            b"True" | b"False" | b"true" | b"false" => {
                let tests =
                    ["$a == 0", "$a != 0"].into_iter().chain(site.idioms.absent.iter().map(|(absent, _)| *absent));
                for (rank, test) in tests.enumerate() {
                    site.replace(part, &fill(test, variable, b""), size + 0.1 * rank as f64);
                }
            }
            _ => {}
        }
    }
}

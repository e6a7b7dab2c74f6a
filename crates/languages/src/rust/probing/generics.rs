//! Chooses a plain type for each type parameter of a function, so that the function can be called.

use super::declarations::{members, text};
use crate::{Part, Source};

/// The standard traits that every stand-in implements.
const COMMON: &[&str] = &[
    "'static",
    "?Sized",
    "Clone",
    "Debug",
    "Default",
    "Display",
    "Eq",
    "Hash",
    "Ord",
    "PartialEq",
    "PartialOrd",
    "Send",
    "Sized",
    "Sync",
    "ToString",
];
/// Each stand-in, with the further traits that it implements.
const STAND_INS: &[(&str, &[&str])] =
    &[("i64", &["Copy", "Into<i64>"]), ("String", &["AsRef<[u8]>", "AsRef<str>", "Borrow<str>", "Into<String>"])];

/// Each type parameter with its stand-in. `None` if there is none for some parameter, or the call could not infer it.
pub(super) fn stand_ins(source: &Source, function: Part<'_>) -> Option<Vec<(String, &'static str)>> {
    let declared = function.child_by_field_name("type_parameters").map_or(Vec::new(), members);
    let clauses = members(function).into_iter().filter(|part| part.kind() == "where_clause").flat_map(members);
    // Each is written as `NAME` or as `NAME: BOUND + BOUND`.
    let split = |part: Part<'_>| {
        let written: String = text(source, part).split_whitespace().collect();
        let (name, bounds) = written.split_once(':').unwrap_or((&written, ""));
        let bounds = bounds.split('+').filter(|bound| !bound.is_empty());
        (name.to_owned(), Vec::from_iter(bounds.filter_map(|bound| bound.rsplit("::").next()).map(str::to_owned)))
    };
    let mut parameters: Vec<_> = declared.into_iter().map(split).collect();
    parameters.retain(|(name, bounds)| !name.starts_with('\'') || !bounds.is_empty());
    for (name, bounds) in clauses.map(split) {
        parameters.iter_mut().find(|(declared, _)| *declared == name)?.1.extend(bounds);
    }
    let arguments = text(source, function.child_by_field_name("parameters")?);
    let stand_in = |(name, bounds): (String, Vec<String>)| {
        let is_inferred =
            arguments.split(|letter: char| !letter.is_alphanumeric() && letter != '_').any(|word| word == name);
        let implements = |own: &[&str]| bounds.iter().all(|bound| [COMMON, own].concat().contains(&bound.as_str()));
        let (stand_in, _) = STAND_INS.iter().find(|(_, own)| is_inferred && implements(own))?;
        Some((name, *stand_in))
    };
    parameters.into_iter().map(stand_in).collect()
}

//! Reads single values, and says what is wrong with one.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU16;
use std::time::Duration;

use bytesize::ByteSize;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};
use switchback_events::Severity;
use switchback_judge::{GATES, RESULTS, Waiver};

pub(crate) fn command<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let argv = Vec::<String>::deserialize(deserializer)?;
    match argv.first() {
        Some(program) if !program.trim().is_empty() => Ok(argv),
        _ => Err(de::Error::custom("the command is empty")),
    }
}

pub(crate) fn seconds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    match f64::deserialize(deserializer)? {
        seconds @ 0.001..=1e6 => Ok(Some(Duration::from_secs_f64(seconds))),
        _ => Err(de::Error::custom("expected a number of seconds, above 0 and up to a million")),
    }
}

pub(crate) fn size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    match ByteSize::deserialize(deserializer)?.as_u64() {
        bytes @ 1_000_000.. => Ok(Some(bytes)),
        _ => Err(de::Error::custom("expected a size of at least 1 MB, with its unit, such as \"2 GiB\"")),
    }
}

pub(crate) fn ports<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeSet<NonZeroU16>, D::Error> {
    let ports = BTreeSet::deserialize(deserializer)?;
    if ports.len() <= 32 { Ok(ports) } else { Err(de::Error::custom("at most 32 ports can be let through")) }
}

pub(crate) fn patterns<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let patterns = Vec::<String>::deserialize(deserializer)?;
    for pattern in &patterns {
        globset::Glob::new(pattern).map_err(de::Error::custom)?;
    }
    Ok(patterns)
}

pub(crate) fn matcher(pattern: &str) -> Result<globset::GlobMatcher, globset::Error> {
    globset::Glob::new(pattern.trim_start_matches("./").trim_end_matches('/')).map(|glob| glob.compile_matcher())
}

fn gate<E: de::Error>(name: &str) -> Result<String, E> {
    let known = GATES.iter().find(|gate| gate.name.eq_ignore_ascii_case(&name.replace('_', "-")));
    known
        .map(|gate| gate.name.to_owned())
        .ok_or_else(|| E::custom(format!("there is no gate `{name}`; `switchback gates` lists them")))
}

pub(crate) fn levels<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, Option<Severity>>, D::Error> {
    let level = |(name, level): (String, String)| match (gate(&name)?, level.to_lowercase().as_str()) {
        (name, "reject") => Ok((name, Some(Severity::Reject))),
        (name, "review") => Ok((name, Some(Severity::Review))),
        (name, "note") if name != RESULTS => Ok((name, Some(Severity::Note))),
        (name, "off") if name != RESULTS => Ok((name, None)),
        _ => Err(de::Error::custom(format!(
            "`{name}` must be \"reject\", \"review\" or, except for `results`, \"note\" or \"off\""
        ))),
    };
    BTreeMap::deserialize(deserializer)?.into_iter().map(level).collect()
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct WrittenWaiver {
    id: Option<String>,
    gate: Option<String>,
    path: Option<String>,
    reason: String,
}

pub(crate) fn waivers<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Waiver>, D::Error> {
    let waiver = |WrittenWaiver { id, gate: name, path, reason }| {
        if reason.trim().is_empty() || id.is_none() && name.is_none() {
            return Err(de::Error::custom("a waiver needs a `reason`, and an `id` or a `gate`"));
        }
        let path = path.as_deref().map(matcher).transpose().map_err(de::Error::custom)?;
        Ok(Waiver { id, gate: name.as_deref().map(gate).transpose()?, path, reason })
    };
    Vec::deserialize(deserializer)?.into_iter().map(waiver).collect()
}

pub(crate) fn dollars<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    match f64::deserialize(deserializer)? {
        dollars @ 0.0..=1e6 => Ok(Some(dollars)),
        _ => Err(de::Error::custom("expected US dollars, such as 0.50")),
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected PROVIDER/NAME in quotes, or a list of them")]
pub(crate) enum Models {
    One(String),
    Many(Vec<String>),
}

pub(crate) fn models<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    Ok(Some(match Models::deserialize(deserializer)? {
        Models::One(model) => vec![model],
        Models::Many(models) => models,
    }))
}

pub(crate) fn levels_schema(_: &mut SchemaGenerator) -> Schema {
    let names = Vec::from_iter(GATES.iter().map(|gate| gate.name));
    json_schema!({ "type": "object", "propertyNames": { "enum": names }, "additionalProperties": { "enum": ["reject", "review", "note", "off"] } })
}

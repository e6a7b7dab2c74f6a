//! The table `[servers]`, which has a key for each language that has a language server.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use switchback_languages::LANGUAGES;

use crate::values::seconds;

const TIMEOUT: &str = "timeout";

static KEYS: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let served = LANGUAGES.iter().filter(|language| language.server.is_some());
    served.map(|language| language.name).chain([TIMEOUT]).collect()
});

#[derive(Debug, Default)]
pub(crate) struct ServersTable {
    /// Each server's command, by language.
    pub(crate) commands: BTreeMap<String, Vec<String>>,
    pub(crate) timeout: Option<Duration>,
}

/// One of [`KEYS`].
struct Key(String);

#[derive(Deserialize)]
struct Timeout(#[serde(deserialize_with = "seconds")] Option<Duration>);

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let key = String::deserialize(deserializer)?;
        if KEYS.contains(&key.as_str()) { Ok(Self(key)) } else { Err(de::Error::unknown_field(&key, &KEYS)) }
    }
}

impl<'de> Deserialize<'de> for ServersTable {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for ServersTable {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a table")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some(Key(key)) = entries.next_key()? {
            if key == TIMEOUT {
                self.timeout = entries.next_value::<Timeout>()?.0;
            } else {
                self.commands.insert(key, entries.next_value()?);
            }
        }
        Ok(self)
    }
}

impl JsonSchema for ServersTable {
    fn schema_name() -> Cow<'static, str> {
        "ServersTable".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let command = generator.subschema_for::<Option<Vec<String>>>();
        let mut properties: BTreeMap<_, _> = KEYS.iter().map(|key| (*key, command.clone())).collect();
        properties.insert(TIMEOUT, json_schema!({ "description": "In seconds.", "type": ["number", "null"] }));
        json_schema!({ "type": "object", "properties": properties, "additionalProperties": false })
    }
}

//! Reads one settings file: the user's own, or the project's.

use std::io;
use std::path::{Path, PathBuf};

use switchback_events::Digest;
use switchback_hints::{Error, Result};
use switchback_state::Project;
use toml::{Table, Value};

use crate::{Config, Defaults};

/// The name of the project's file.
pub const FILE: &str = "switchback.toml";

/// One file's settings, which are known to be valid.
#[derive(Clone, Default)]
pub(crate) struct SettingsFile(pub(crate) Table);

impl SettingsFile {
    pub(crate) fn of_project(project: &Project) -> Result<Self> {
        Self::read(&project.dir.join(FILE))
    }

    pub(crate) fn of_user() -> Result<Self> {
        let named = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let folder = named.or_else(|| Some(std::env::home_dir()?.join(".config")));
        // A service account often has a home folder that it cannot enter.
        let file = folder.map(|folder| folder.join("switchback/config.toml")).filter(|path| path.exists());
        file.map_or(Ok(Self::default()), |file| Self::read(&file))
    }

    pub(crate) fn read(path: &Path) -> Result<Self> {
        match std::fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            bytes => Self::parse(path, bytes),
        }
    }

    pub(crate) fn parse(path: &Path, bytes: io::Result<Vec<u8>>) -> Result<Self> {
        let text = bytes.and_then(|bytes| io::read_to_string(&bytes[..])).map_err(|error| {
            Error::new(format!("cannot read {}", path.display()))
                .cause(error)
                .hint("save it as UTF-8 text that you can read")
        })?;
        let malformed = |error: &toml::de::Error, key: Option<String>| {
            let line =
                1 + text.bytes().take(error.span().map_or(0, |span| span.start)).filter(|byte| *byte == b'\n').count();
            let content = text.lines().nth(line - 1).unwrap_or_default().trim();
            let key = key.or_else(|| Some(content.split_once('=')?.0.trim().to_owned()));
            let at = key.map(|key| format!(", key `{key}`")).unwrap_or_default();
            Error::new(format!("{}:{line}: bad setting on line {line}{at}", path.display()))
                .cause(format!("{}, in `{}`", error.message().trim(), switchback_text::cut(content, 120)))
                .hint("correct that line; a minimal file is `[test]` and then `command = [\"pytest\", \"-q\"]`")
        };
        let document = toml::Deserializer::parse(&text).map_err(|error| malformed(&error, None))?;
        serde_path_to_error::deserialize::<_, Config>(document)
            .map_err(|error| malformed(error.inner(), Some(error.path().to_string())))?;
        let table: Table = text.parse().map_err(|error| malformed(&error, None))?;
        // Serde would also accept these tables as lists of values, in which `withhold_untrusted` would find no key to
        // remove.
        match ["context", "defaults", "sandbox", "test"]
            .into_iter()
            .find(|key| table.get(*key).is_some_and(Value::is_array))
        {
            Some(key) => {
                Err(Error::new(format!("{}: `{key}` is not a table", path.display())).hint(format!("write `[{key}]`")))
            }
            None => Ok(Self(table)),
        }
    }

    pub(crate) fn digest(&self) -> Digest {
        Digest::of([self.0.to_string()])
    }

    pub(crate) fn defaults(&self) -> Defaults {
        self.0.get("defaults").and_then(|table| table.clone().try_into().ok()).unwrap_or_default()
    }

    pub(crate) fn get(&self, table: &str, key: &str) -> Option<&Value> {
        self.0.get(table)?.get(key)
    }

    /// Removes a setting if `holds` accepts its value, and returns it as a `table.key = value` line.
    pub(crate) fn take_if(&mut self, table: &str, key: &str, holds: impl Fn(&Value) -> bool) -> Option<String> {
        self.get(table, key).filter(|value| holds(value))?;
        Some(format!("{table}.{key} = {}", self.0.get_mut(table)?.as_table_mut()?.remove(key)?))
    }
}

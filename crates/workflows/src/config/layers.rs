//! Lays the project's file over the user's, without what only a trusted file may say.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use switchback_events::{Context, Digest, Error, Result};
use switchback_state::State;
use toml::{Table, Value};

use super::defaults::WORKERS;
use super::{Config, Defaults};
use crate::{FixOptions, Workspace, git};

pub(crate) const FILE: &str = "switchback.toml";

/// One file's settings, which are known to be valid.
#[derive(Clone, Default)]
struct SettingsFile(Table);

impl Config {
    pub(crate) fn read(workspace: &Workspace) -> Result<Self> {
        Self::stack(workspace, workspace.layer()?)
    }

    /// With the project's file as an earlier commit has it.
    pub(crate) fn of(workspace: &Workspace, state: &State) -> Result<Self> {
        let path = workspace.project.dir.join(FILE);
        let file = workspace.project.relative(&path).and_then(|it| state.file(&it));
        let layer = SettingsFile::parse(&path, Ok(file.unwrap_or_default().0)).map_err(|error| {
            error.hint("settings are read from the base: mend the file there, or name a later base with --base")
        })?;
        Self::stack(workspace, layer)
    }

    fn stack(workspace: &Workspace, mut project: SettingsFile) -> Result<Self> {
        let mut user = SettingsFile::of_user()?;
        let has_command = project.0.contains_key("suite") || project.get("test", "command").is_some();
        let has_untrusted_command =
            (has_command || project.get("test", "build").is_some()) && !workspace.trusts(&project);
        if !workspace.trusts_all_that_is_guarded(&project, &user) {
            workspace.withhold(&mut project, &user);
        }
        user.take_if("test", "command", |_| has_command);
        merge(&mut user.0, project.0);
        let config = user.0.try_into().context("your own settings and the project's do not go together")?;
        Ok(Self { has_untrusted_command, ..config })
    }
}

impl Workspace {
    /// `usual` with the user's settings, the project's, the environment's and `flags`, each over those before it.
    pub fn options(&self, mut usual: FixOptions, flags: &Defaults) -> Result<FixOptions> {
        let user = SettingsFile::of_user()?;
        let mut project = self.layer()?;
        self.withhold(&mut project, &user);
        for layer in [&user.defaults(), &project.defaults(), &Defaults::of_environment()?, flags] {
            layer.lay_over(&mut usual);
        }
        Ok(usual)
    }

    /// The settings of the project's file that have no effect, because the user has not trusted it as it now is.
    pub fn untrusted(&self) -> Result<Vec<String>> {
        Ok(self.withhold(&mut self.layer()?, &SettingsFile::of_user()?))
    }

    /// Trusts the project's file as it now is, or with `false` no longer any version of it.
    pub fn trust(&self, is_trusted: bool) -> Result<()> {
        let list = self.trust_list()?;
        let file = self.project.dir.join(FILE);
        if is_trusted && !file.exists() {
            return Err(
                Error::new(format!("there is no {} to trust", file.display())).hint("`switchback init` writes one")
            );
        }
        let line = if is_trusted { format!("{}\n", self.layer()?.digest()) } else { String::new() };
        let list =
            std::fs::File::options().create(true).write(true).append(is_trusted).truncate(!is_trusted).open(list);
        list.and_then(|mut it| it.write_all(line.as_bytes())).context("cannot write the list of trusted files")
    }

    fn layer(&self) -> Result<SettingsFile> {
        SettingsFile::read(&self.project.dir.join(FILE))
    }

    fn trusts(&self, layer: &SettingsFile) -> bool {
        let list = self.trust_list().ok().and_then(|it| std::fs::read_to_string(it).ok());
        list.is_some_and(|list| list.contains(&layer.digest().to_string()))
            || self.trusted_layers().iter().any(|trusted| trusted.digest() == layer.digest())
    }

    /// Whether an earlier version of the file asks for nothing but what the work tree's does, and that one is trusted.
    fn trusts_all_that_is_guarded(&self, earlier: &SettingsFile, user: &SettingsFile) -> bool {
        let asked = self.take_guarded(&mut earlier.clone(), user);
        let Some(mut current) = self.layer().ok().filter(|current| !asked.is_empty() && self.trusts(current)) else {
            return false;
        };
        let granted = self.take_guarded(&mut current, user);
        asked.iter().all(|setting| granted.contains(setting))
    }

    /// The file as [`Workspace::trusted_revision`] has it, and as it was where `HEAD` parted from that.
    fn trusted_layers(&self) -> Vec<SettingsFile> {
        let Some(revision) = &self.trusted_revision else { return Vec::new() };
        let dir = &self.project.dir;
        let mut commits = git::lines(dir, &["rev-parse", "--verify", "--end-of-options", revision]);
        commits.extend(git::lines(dir, &["merge-base", "--end-of-options", "HEAD", revision]));
        let file = |commit: &String| git::ask(dir, &["cat-file", "blob", &format!("{commit}:./{FILE}")], "");
        commits.iter().filter_map(file).filter_map(|bytes| SettingsFile::parse(FILE.as_ref(), Ok(bytes)).ok()).collect()
    }

    fn withhold(&self, project: &mut SettingsFile, user: &SettingsFile) -> Vec<String> {
        if project.0.is_empty() || self.trusts(project) { Vec::new() } else { self.take_guarded(project, user) }
    }

    /// Takes out of a file all that could send the user's keys, files or money elsewhere, or reach
    /// outside the sandbox, and returns that.
    fn take_guarded(&self, project: &mut SettingsFile, user: &SettingsFile) -> Vec<String> {
        let number = |it: &Value| it.as_float().or(it.as_integer().map(|it| it as f64));
        let mut withheld = Vec::from_iter(WORKERS.iter().filter_map(|key| project.take_if("defaults", key, |_| true)));
        withheld.extend(["max_cost", "max_calls"].into_iter().filter_map(|key| {
            let limit = user.get("defaults", key).and_then(number)?;
            project.take_if("defaults", key, |it| number(it) > Some(limit))
        }));
        for key in ["pass_env", "host_ports"] {
            withheld
                .extend(project.take_if("sandbox", key, |list| list.as_array().is_none_or(|list| !list.is_empty())));
        }
        if let Some(Value::Array(sources)) = project.0.get_mut("context").and_then(|table| table.get_mut("source")) {
            let outside = sources.extract_if(.., |source| !self.stays_inside(source));
            withheld.extend(outside.map(|source| format!("context.source = [{source}]")));
        }
        withheld
    }

    /// Whether a `[[context.source]]` is a folder of this repository, or a server, which runs in the sandbox.
    fn stays_inside(&self, source: &Value) -> bool {
        match source.get("repository").and_then(Value::as_str) {
            Some(path) => self.project.dir.join(path).canonicalize().is_ok_and(|path| path.starts_with(self.root())),
            None => source.is_table(),
        }
    }
}

impl SettingsFile {
    fn of_user() -> Result<Self> {
        let named = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
        let folder = named.or_else(|| Some(std::env::home_dir()?.join(".config")));
        // A service account often has a home folder that it cannot enter.
        let file = folder.map(|it| it.join("switchback/config.toml")).filter(|it| it.exists());
        file.map_or(Ok(Self::default()), |it| Self::read(&it))
    }

    fn read(path: &Path) -> Result<Self> {
        match std::fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            bytes => Self::parse(path, bytes),
        }
    }

    fn parse(path: &Path, bytes: io::Result<Vec<u8>>) -> Result<Self> {
        let text = bytes.and_then(|it| io::read_to_string(&it[..])).map_err(|error| {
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
        // Serde would also read these from a list of their values, in which `withhold` finds no key.
        match ["context", "defaults", "sandbox", "test"]
            .into_iter()
            .find(|it| table.get(*it).is_some_and(Value::is_array))
        {
            Some(key) => {
                Err(Error::new(format!("{}: `{key}` is not a table", path.display())).hint(format!("write `[{key}]`")))
            }
            None => Ok(Self(table)),
        }
    }

    fn digest(&self) -> Digest {
        Digest::of([self.0.to_string()])
    }

    fn defaults(&self) -> Defaults {
        self.0.get("defaults").and_then(|it| it.clone().try_into().ok()).unwrap_or_default()
    }

    fn get(&self, table: &str, key: &str) -> Option<&Value> {
        self.0.get(table)?.get(key)
    }

    /// Removes a setting, and returns it as a line.
    fn take_if(&mut self, table: &str, key: &str, holds: impl Fn(&Value) -> bool) -> Option<String> {
        self.get(table, key).filter(|it| holds(it))?;
        Some(format!("{table}.{key} = {}", self.0.get_mut(table)?.as_table_mut()?.remove(key)?))
    }
}

/// Tables are merged key by key. Any other value, a list too, is replaced.
fn merge(lower: &mut Table, upper: Table) {
    for (key, value) in upper {
        match (lower.get_mut(&key), value) {
            (Some(Value::Table(lower)), Value::Table(upper)) => merge(lower, upper),
            (_, value) => _ = lower.insert(key, value),
        }
    }
}

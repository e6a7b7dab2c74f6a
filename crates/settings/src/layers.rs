//! Lays the project's settings over the user's.

use switchback_error::Context;
use switchback_hints::{Error, Result};
use switchback_state::State;
use switchback_workspace::OpenProject;
use toml::{Table, Value};

use crate::file::SettingsFile;
use crate::{Config, Defaults, FILE, trust};

impl Config {
    /// Reads the settings from the work tree.
    pub fn read(project: &OpenProject) -> Result<Self> {
        Self::over_users_own(project, SettingsFile::of_project(&project.paths)?)
    }

    /// Reads the settings from `state`, which is usually an earlier commit.
    pub fn of(project: &OpenProject, state: &State) -> Result<Self> {
        let path = project.paths.dir.join(FILE);
        let (bytes, _) = project.paths.relative(&path).and_then(|path| state.file(&path)).unwrap_or_default();
        let file = SettingsFile::parse(&path, Ok(bytes)).map_err(|error| {
            error.hint("settings are read from the base: mend the file there, or name a later base with --base")
        })?;
        Self::over_users_own(project, file)
    }

    fn over_users_own(project: &OpenProject, mut file: SettingsFile) -> Result<Self> {
        let mut user = SettingsFile::of_user()?;
        let has_command = file.0.contains_key("suite") || file.get("test", "command").is_some();
        let runs_a_program = has_command || file.get("test", "build").is_some();
        let has_untrusted_command = runs_a_program && !trust::is_trusted(project, &file);
        if !trust::is_granted_by_work_tree(project, &file, &user) {
            trust::withhold_untrusted(project, &mut file, &user);
        }
        user.take_if("test", "command", |_| has_command);
        merge(&mut user.0, file.0);
        let mut config: Self = user.0.try_into().context("your own settings and the project's do not go together")?;
        config.has_untrusted_command = has_untrusted_command;
        let top = project.paths.relative(&project.paths.dir).unwrap_or_default();
        config.place = (project.paths.root.clone(), top.as_std_path().into());
        if let Some((service, port)) = config.port_clash() {
            return Err(Error::new(format!("the service `{service}` and `host_ports` both have the port {port}"))
                .hint("take it out of `host_ports`, so that the tests use a server of their own"));
        }
        Ok(config)
    }
}

impl Defaults {
    /// Returns the defaults of the user, the project and the environment. Each overrides those before it.
    pub fn layers(project: &OpenProject) -> Result<[Self; 3]> {
        let user = SettingsFile::of_user()?;
        let mut file = SettingsFile::of_project(&project.paths)?;
        trust::withhold_untrusted(project, &mut file, &user);
        Ok([user.defaults(), file.defaults(), Self::of_environment()?])
    }
}

/// Merges `upper` into `lower`. Tables are merged key by key, and any other value, including a list, is replaced.
fn merge(lower: &mut Table, upper: Table) {
    for (key, value) in upper {
        match (lower.get_mut(&key), value) {
            (Some(Value::Table(lower)), Value::Table(upper)) => merge(lower, upper),
            (_, value) => _ = lower.insert(key, value),
        }
    }
}

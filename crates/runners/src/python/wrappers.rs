//! tox and nox, which start the test runner in environments of their own. The sandbox has no network, so those are
//! used as they are, and nothing is installed.

use std::path::PathBuf;

use switchback_sandbox::SandboxSettings;
use switchback_state::State;

use crate::error::Result;
use crate::{RunnerError, Spec};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wrapper {
    Tox,
    Nox,
}

impl Wrapper {
    pub(super) fn of(spec: &Spec) -> Option<Self> {
        // A word after one of these may be the name of an environment, or an argument for the tests.
        let program = spec.argv.iter().take_while(|word| *word != "--" && !word.ends_with("pytest"));
        program.filter_map(|word| word.rsplit('/').next()).find_map(|name| match name {
            "tox" => Some(Self::Tox),
            "nox" => Some(Self::Nox),
            _ => None,
        })
    }

    /// Makes the command reuse its environments. Fails if there are none.
    pub(super) fn prepare(self, start: &State, spec: &mut Spec) -> Result<()> {
        let is_moved = spec.argv.iter().any(|word| word.starts_with("--workdir") || word.starts_with("--envdir"));
        if self == Self::Tox && !is_moved && self.environment(start, spec).is_none() {
            return Err(RunnerError::NoPythonEnvironment { command: "tox --notest".into() });
        }
        if self == Self::Nox && !spec.argv.iter().any(|word| word == "-R") {
            let end_of_options = spec.argv.iter().position(|word| word == "--").unwrap_or(spec.argv.len());
            spec.argv.insert(end_of_options, "-R".into());
        }
        Ok(())
    }

    /// The environment that most likely runs the tests: one that the command names, and that has pytest.
    pub(super) fn environment(self, start: &State, spec: &Spec) -> Option<PathBuf> {
        let folder = start.base().project.root.join(&spec.dir).join(if self == Self::Tox { ".tox" } else { ".nox" });
        let entries = folder.read_dir().ok()?.flatten();
        let own = entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
        let is_named = |path: &PathBuf| spec.argv.iter().flat_map(|word| word.split(',')).any(|it| path.ends_with(it));
        let environments = own.map(|entry| entry.path()).filter(|path| path.join("pyvenv.cfg").is_file());
        environments.max_by_key(|path| (is_named(path), path.join("bin/pytest").exists(), path.clone()))
    }

    pub(super) fn configure_sandbox(self, settings: &mut SandboxSettings) {
        if self == Self::Tox {
            settings.helpers.extend([
                ("switchback_tox.py", include_str!("plugins/switchback_tox.py")),
                ("switchback_tox-1.dist-info/METADATA", "Name: switchback-tox\nVersion: 1\n"),
                ("switchback_tox-1.dist-info/entry_points.txt", "[tox]\nswitchback = switchback_tox\n"),
            ]);
        }
    }
}

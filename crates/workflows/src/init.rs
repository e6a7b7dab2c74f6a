//! Finds a project's suites, tries each, and writes them into a new `switchback.toml`.

use std::path::{Path, PathBuf};

use serde::Serialize;
use switchback_cancel::Cancel;
use switchback_error::Context;
use switchback_hints::{Error, Result};
use switchback_judge::{Baseline, Goal};
use switchback_runners::{Spec, Suite, TestPlan, shortcuts, suites};
use switchback_sandbox::Sandbox;
use switchback_settings::{Config, FILE};
use switchback_state::{State, write_atomically};

use crate::Workspace;
use crate::doctor::tests_ignore_sources;

const HEAD: &str = "# Settings for switchback. `switchback schema` describes every key.\n";
const TAIL: &str = r#"
# Who writes larger edits than the templates can. A model named here needs `switchback trust`.
# [defaults]
# model = "anthropic/claude-sonnet-5-5"
# max_cost = 1.00

# Tests get no network and no secrets, except for these. They need `switchback trust` too.
# [sandbox]
# host_ports = [5432]
# pass_env = ["TEST_DB_PASSWORD"]

# For `switchback check`; `switchback check --propose` suggests layers.
# [architecture]
# max_complexity = 15
"#;

/// The options of `switchback init`. Start from the default, and set fields.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct InitOptions {
    /// The test command, if it is not to be detected.
    pub command: Vec<String>,
    /// Replace the file if there is one.
    pub force: bool,
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Initialized {
    pub path: PathBuf,
    /// False if the file already existed, in which case no suite was tried.
    pub written: bool,
    pub suites: Vec<TriedSuite>,
}

#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct TriedSuite {
    /// The suite's folder, relative to the folder of `switchback.toml`.
    pub dir: String,
    pub command: Vec<String>,
    pub green: usize,
    pub red: usize,
    pub seconds: f64,
    /// Why the suite is left out of the file.
    pub error: Option<Error>,
    /// Why some of the suite's tests cannot pass in the sandbox.
    pub blocked: Option<Error>,
}

/// Writes a new `switchback.toml` with the suites that work. If no suite runs, nothing is written. `progress` is called
/// with each step.
pub fn init(
    workspace: &Workspace,
    options: &InitOptions,
    cancel: &Cancel,
    progress: &dyn Fn(&str),
) -> Result<Initialized> {
    let project = &workspace.paths;
    let path = workspace.paths.dir.join(FILE);
    if path.symlink_metadata().is_ok() && !options.force {
        return Config::read(workspace).map(|_| Initialized { path, written: false, suites: Vec::new() });
    }
    let state = State::of(workspace.pin(cancel)?);
    let top = project.relative(&project.dir).unwrap_or_default();
    let config = Config::of(workspace, &state.with([(top.join(FILE), None)].into()))?;
    let found = if options.command.is_empty() {
        suites(
            &state,
            &mut Sandbox::new(state.base().clone(), config.sandbox(workspace.backend))?.view(&state, None)?,
            top.as_std_path(),
        )
    } else {
        Vec::from_iter(config.specs(project, &options.command)?.into_iter().map(|spec| (spec.dir.clone(), Ok(spec))))
    };
    let trial = CommandTrial {
        state: &state,
        config: &config,
        workspace,
        top: top.as_std_path(),
        is_detected: options.command.is_empty(),
        cancel,
        progress,
    };
    let suites = cancel.unless_cancelled(Vec::from_iter(
        found.into_iter().map(|(dir, spec)| trial.best(&dir, spec.map_err(Error::from))),
    ))?;
    if suites.iter().all(|suite| suite.error.is_some()) {
        let none = Error::new(format!("no test suite was found in {}", project.dir.display()))
            .hint("name its command, as in `switchback init -- make test`");
        return Err(suites.into_iter().find_map(|suite| suite.error).unwrap_or(none));
    }
    write_atomically(&path, settings(&suites).as_bytes()).context(format_args!("cannot write {}", path.display()))?;
    workspace.trust(true)?;
    Ok(Initialized { path, written: true, suites })
}

struct CommandTrial<'a> {
    state: &'a State,
    config: &'a Config,
    workspace: &'a Workspace,
    /// The folder of `switchback.toml`, relative to the repository root.
    top: &'a Path,
    is_detected: bool,
    cancel: &'a Cancel,
    progress: &'a dyn Fn(&str),
}

impl CommandTrial<'_> {
    /// Tries the usual command and its shortcuts. A shortcut wins if it passes at least as many tests, is not red where
    /// the usual command is green, and either finds more tests or is 30% faster.
    fn best(&self, dir: &Path, spec: Result<Spec>) -> TriedSuite {
        let others =
            spec.iter().filter(|_| self.is_detected).flat_map(|usual| shortcuts(self.state, usual)).collect::<Vec<_>>();
        let usual = self.attempt(dir, spec.map(|usual| portable(usual.argv)), false);
        let is_better = |shortcut: &TriedSuite| {
            let ours = shortcut.green + shortcut.red;
            let theirs = usual.green + usual.red;
            shortcut.error.is_none()
                && shortcut.green >= usual.green.max(1)
                && (shortcut.red == 0 || usual.red > 0)
                && (ours > theirs || shortcut.seconds < usual.seconds * 0.7)
        };
        others.into_iter().map(|argv| self.attempt(dir, Ok(argv), true)).find(is_better).unwrap_or(usual)
    }

    fn attempt(&self, dir: &Path, argv: Result<Vec<String>>, is_shortcut: bool) -> TriedSuite {
        let Self { state, config, cancel, .. } = *self;
        let below = dir.strip_prefix(self.top).ok().filter(|relative| *relative != "").unwrap_or(".".as_ref());
        let mut tried = TriedSuite { dir: below.to_string_lossy().into(), ..TriedSuite::default() };
        let outcome = argv.and_then(|argv| {
            tried.command.clone_from(&argv);
            (self.progress)(&format!("running `{}` in {}", argv.join(" "), tried.dir));
            let specs = vec![Spec { argv, dir: dir.into(), ..Spec::default() }];
            let suite = Suite::new(state.base().clone(), specs, config.sandbox(self.workspace.backend), cancel)?;
            let Baseline { report, blocked, timeouts, .. } =
                Baseline::measure(&suite, state, &Goal::default(), cancel)?
                    .ok_or_else(|| Error::new("it was stopped"))?;
            tried.green = report.green().count();
            tried.red = report.failures().count();
            tried.seconds = report.elapsed.as_secs_f64();
            tried.blocked = blocked.into_iter().next().map(|(_, why)| why.into());
            // The shortcut may have skipped the build, so check that its tests run the source.
            if is_shortcut && tests_ignore_sources(&suite, &TestPlan::whole(timeouts), &report, config, cancel)? {
                Err(Error::new("it does not run the source"))
            } else {
                Ok(())
            }
        });
        TriedSuite { error: outcome.err(), ..tried }
    }
}

/// Strips the folder from a program that is on `PATH`, since the settings file is shared with other people.
fn portable(mut argv: Vec<String>) -> Vec<String> {
    let name = argv.first().and_then(|word| Path::new(word).file_name()?.to_str()).unwrap_or_default().to_owned();
    if which::which(&name).is_ok_and(|found| found == Path::new(&argv[0])) {
        argv[0] = name;
    }
    argv
}

fn settings(suites: &[TriedSuite]) -> String {
    let working = Vec::from_iter(suites.iter().filter(|suite| suite.error.is_none()));
    let table = |suite: &&TriedSuite| {
        let command = toml::Value::from(suite.command.clone());
        if working.len() == 1 && suite.dir == "." {
            format!("\n[test]\ncommand = {command}\n# timeout = 60    # seconds for one test, if some are slow\n")
        } else {
            format!("\n[[suite]]\ndir = {}\ncommand = {command}\n", toml::Value::from(&*suite.dir))
        }
    };
    [HEAD, &String::from_iter(working.iter().map(table)), TAIL].concat()
}

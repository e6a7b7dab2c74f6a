//! Lists the checks that a state's CI runs. Calls of Make, package scripts, tox and the like are followed, so a check is
//! the same check wherever it is written. Start at [`checks`].

mod commands;
mod github;
mod pipelines;
mod pre_commit;
mod shell;
mod strength;
mod tasks;
mod test_runs;
pub mod yaml;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;
use switchback_events::{RepoPath, RepoPathBuf};
use switchback_languages::CheckPurpose;
use switchback_state::State;
use switchback_text as text;

pub(crate) use self::strength::{Weakening, weakening};
pub use self::test_runs::{CiTestRun, test_runs};

/// The longest chain of calls between scripts that is followed.
const DEEPEST: usize = 8;
/// The most commands that are read in one state. Scripts that call each other can multiply without end.
const MOST_COMMANDS: usize = 5000;
/// The most variables that are kept for a command, and the longest value. Each command has a copy of them.
const MOST_VARIABLES: usize = 100;
const LONGEST_VARIABLE: usize = 500;

/// One run of a tool that can fail a change.
pub(crate) struct Check {
    /// The program, with its subcommand if it has any.
    pub(crate) tool: String,
    purpose: Option<CheckPurpose>,
    arguments: Vec<String>,
    /// The command itself, without its wrappers. It is empty for a hook or an action.
    words: Vec<String>,
    /// See [`CiTestRun::builds`].
    builds: Vec<(RepoPathBuf, Vec<String>)>,
    pub(crate) context: Context,
}

/// When and how a command runs.
#[derive(Clone, Default)]
pub(crate) struct Context {
    /// Each file and command on the way to it, outermost first.
    pub(crate) route: Vec<(RepoPathBuf, String)>,
    triggers: Vec<Trigger>,
    conditions: BTreeSet<String>,
    is_failure_ignored: bool,
    folder: RepoPathBuf,
    /// The options that environment variables add.
    options: Vec<String>,
    variables: BTreeMap<String, String>,
    services: Option<Arc<Value>>,
}

/// An event that starts CI, with its filters, such as `branches` or `paths-ignore`.
#[derive(Clone)]
struct Trigger {
    event: String,
    filters: Vec<(String, Vec<String>)>,
}

struct CheckReader<'a> {
    state: &'a State,
    checks: Vec<Check>,
    commands_read: usize,
    /// The last few commands of the current job that seem to build something.
    builds: Vec<(RepoPathBuf, Vec<String>)>,
}

/// Whether a file may define CI, or a task that CI calls.
pub(crate) fn may_define_checks(path: &RepoPath) -> bool {
    const EXTENSIONS: &[&str] = &["yml", "yaml", "toml", "ini", "cfg", "mk", "sh", "bash", ""];
    EXTENSIONS.contains(&path.extension()) || tasks::FILES.contains(&path.file_name())
}

pub(crate) fn checks(state: &State) -> Vec<Check> {
    let mut reader = CheckReader::new(state);
    for path in state.files().filter(|path| may_define_checks(path)) {
        let context = Context::default();
        if github::is_workflow(path) {
            reader.workflow(path);
        } else if pipelines::is_pipeline(path) {
            reader.pipeline(path, &context);
        } else if path.as_str() == pre_commit::SETTINGS {
            reader.hooks(None, &context);
        } else if path.file_name() == "Jenkinsfile" {
            reader.jenkinsfile(path);
        }
        reader.coverage_floors(path);
    }
    reader.checks
}

impl Check {
    fn new(tool: String, purpose: Option<CheckPurpose>, arguments: Vec<String>, context: Context) -> Self {
        Self { tool, purpose, arguments, words: Vec::new(), builds: Vec::new(), context }
    }
}

impl<'a> CheckReader<'a> {
    fn new(state: &'a State) -> Self {
        Self { state, checks: Vec::new(), commands_read: 0, builds: Vec::new() }
    }

    fn text(&self, path: &RepoPath) -> Option<String> {
        self.state.read(path).map(|bytes| text::decode(&bytes))
    }

    /// A YAML file's content. It is null if the file is missing or does not parse, since CI then runs nothing from it.
    fn yaml(&self, path: &RepoPath) -> Value {
        self.text(path).and_then(|text| yaml::parse(&text)).unwrap_or_default()
    }

    /// Reads the least coverage that a tool's settings demand, as a check of its own.
    fn coverage_floors(&mut self, path: &RepoPath) {
        let name = path.file_name();
        let keys: &[&str] = match name.trim_start_matches('.') {
            "pyproject.toml" | "setup.cfg" | "tox.ini" | "coveragerc" | "pylintrc" | "tarpaulin.toml" => {
                &["fail_under", "fail-under"]
            }
            "codecov.yml" | "codecov.yaml" => &["target"],
            "nycrc" | "c8rc" => &["lines", "branches", "functions", "statements"],
            _ => return,
        };
        for line in self.text(path).unwrap_or_default().lines() {
            let mut words = line.split([' ', '=', ':', '"', '\'', '%', ',']).filter(|word| !word.is_empty());
            let Some((key, floor)) = words.next().zip(words.next()) else { continue };
            if keys.contains(&key) && floor.parse::<f64>().is_ok() {
                let context = Context::default().at(path, line.trim());
                let arguments = vec![format!("--min={floor}")];
                self.checks.push(Check::new(key.replace('-', "_"), None, arguments, context));
            }
        }
    }
}

impl Context {
    fn at(&self, path: &RepoPath, command: &str) -> Self {
        let mut context = self.clone();
        context.route.push((path.into(), command.into()));
        context
    }

    fn is_too_deep(&self) -> bool {
        self.route.len() > DEEPEST
    }

    fn move_to(&mut self, folder: &str) {
        if !folder.contains('$') {
            self.folder = self.folder.join(folder);
        }
    }

    fn set_services(&mut self, services: &Value) {
        if !services.is_null() {
            self.services = Some(Arc::new(services.clone()));
        }
    }

    /// Takes in an environment variable. Some give a tool options, or make it skip work.
    fn set_variable(&mut self, name: &str, value: &str) {
        let is_name = !name.is_empty() && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        if is_name && self.variables.len() < MOST_VARIABLES && name.len() + value.len() <= LONGEST_VARIABLE {
            self.variables.insert(name.into(), value.into());
        }
        if name.ends_with("ADDOPTS") || name.ends_with("FLAGS") {
            self.options.extend(value.split_whitespace().map(String::from));
        } else if name == "SKIP" {
            self.options.extend(value.split(',').map(|hook| format!("{}{}", pre_commit::SKIPPED, hook.trim())));
        }
    }
}

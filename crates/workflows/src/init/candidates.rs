//! The settings that are worth trying for each suite: those of the project's CI, and those that its files suggest.

use std::collections::BTreeMap;
use std::path::Path;

use switchback_events::{RepoPath, RepoPathBuf};
use switchback_hints::{Error, Result};
use switchback_judge::{CiTestRun, test_runs};
use switchback_runners::{Spec, has_python_tests_outside, is_aside, suites};
use switchback_sandbox::View;
use switchback_state::State;

use super::TriedSuite;
use super::services::{self, ProposedServices};

/// The options that only shape a report, or spread the tests over cores, and that take the next word as their value.
const REPORT_OPTIONS: &[&str] = &[
    "--cov",
    "--cov-report",
    "--cov-config",
    "--cov-fail-under",
    "--junitxml",
    "--junit-xml",
    "--durations",
    "--color",
    "--reporter",
    "--dist",
    "-n",
    "--numprocesses",
    "-coverprofile",
    "-covermode",
    "-coverpkg",
];
/// How other such options start.
const REPORT_FLAGS: &[&str] =
    &["--cov", "-cover", "--verbos", "-v", "-race", "--junit", "--outputFile", "--watch", "+"];
/// How the names of variables start that set up CI's own tools, and not the tests.
const TOOL_VARIABLES: &[&str] = &[
    "CARGO_",
    "RUST",
    "UV_",
    "PIP_",
    "POETRY_",
    "TOX",
    "GITHUB_",
    "GH_",
    "GIT_",
    "COVER",
    "CODECOV",
    "DOCKER_",
    "DEBIAN_",
    "PYTEST_ADDOPTS",
];

/// The ways to run one suite.
pub(super) struct Candidates {
    pub(super) first: TriedSuite,
    /// Other commands, for when the first is not green.
    pub(super) others: Vec<TriedSuite>,
    /// What CI runs before the tests, if it seems to build something.
    pub(super) build: Vec<String>,
    pub(super) services: ProposedServices,
    /// Whether the command may be replaced by a quicker one.
    pub(super) has_shortcuts: bool,
}

/// Test runners whose commands can stand in for each other.
#[derive(Clone, Copy, PartialEq)]
enum Family {
    Python,
    Node,
    Cargo,
    Go,
    Java,
}

impl Family {
    fn of(argv: &[String]) -> Option<Self> {
        Some(match argv.first()?.rsplit('/').next()? {
            "pytest" | "py.test" | "unittest" => Self::Python,
            program if program.starts_with("python") || program.ends_with(".py") => Self::Python,
            "npm" | "npx" | "node" | "bun" | "jest" | "vitest" | "mocha" => Self::Node,
            "cargo" => Self::Cargo,
            "go" | "gotestsum" => Self::Go,
            "mvn" | "mvnw" | "gradle" | "gradlew" => Self::Java,
            _ => return None,
        })
    }
}

/// A suite's folder, and the command that its files suggest.
struct Found {
    dir: RepoPathBuf,
    usual: Result<Vec<String>>,
}

impl Found {
    fn all(state: &State, view: &mut View<'_>, top: &RepoPath) -> Vec<Self> {
        let found = suites(state, view, top.as_std_path()).into_iter();
        let usual = |spec: Spec| without_folder_on_path(spec.argv);
        found
            .map(|(dir, spec)| Self {
                dir: RepoPathBuf::from_std_lossy(&dir),
                usual: spec.map(usual).map_err(Error::from),
            })
            .collect()
    }

    fn family(&self) -> Option<Family> {
        Family::of(self.usual.as_ref().ok()?)
    }
}

pub(super) fn detected(state: &State, view: &mut View<'_>, top: &RepoPath) -> Vec<Candidates> {
    let mut runs = test_runs(state, top);
    let is_own = |dir: &RepoPath| !is_aside(dir.as_std_path()) || dir.file_name().starts_with("test");
    runs.retain(|run| run.dir.is_in(top) && is_own(&run.dir) && state.files().any(|path| path.is_in(&run.dir)));
    let mut found = Found::all(state, view, top);

    // Python's tests often work only from the folder that CI runs them in.
    let of_python = runs.iter().filter(|run| Family::of(&run.words) == Some(Family::Python));
    let python_dirs: Vec<_> = of_python.map(|run| run.dir.as_path()).collect();
    found.retain(|suite| {
        suite.family() != Some(Family::Python)
            || python_dirs.contains(&suite.dir.as_path())
            || has_python_tests_outside(state, &suite.dir, &python_dirs)
    });
    for run in &runs {
        let family = Family::of(&run.words);
        let covers = |suite: &Found| run.dir.is_in(&suite.dir) && suite.family().is_none_or(|own| Some(own) == family);
        if family.is_some() && !found.iter().any(covers) {
            let mut own = Found::all(state, view, &run.dir).into_iter().filter(covers);
            let fallback = || Some(Found { dir: run.dir.clone(), usual: Ok(command_of(run, &["python3".into()])?) });
            found.extend(own.next().or_else(fallback));
        }
    }
    found.into_iter().map(|suite| candidates(state, top, suite, &runs)).collect()
}

/// The candidates for a command that the user has typed. Only what is around it is taken from CI.
pub(super) fn typed(state: &State, top: &RepoPath, spec: Spec) -> Candidates {
    let found = Found { dir: RepoPathBuf::from_std_lossy(&spec.dir), usual: Ok(without_folder_on_path(spec.argv)) };
    let command = found.usual.clone().unwrap_or_default();
    let all = candidates(state, top, found, &test_runs(state, top));
    let first = TriedSuite { command, source: None, ..all.first };
    Candidates { first, others: Vec::new(), has_shortcuts: false, ..all }
}

fn candidates(state: &State, top: &RepoPath, found: Found, runs: &[CiTestRun]) -> Candidates {
    let family = found.family();
    let runs: Vec<_> = runs.iter().filter(|run| run.dir == found.dir && Family::of(&run.words) == family).collect();
    // A job with services is the one that runs most.
    let run = runs.iter().find(|run| !run.services.is_null()).or(runs.first()).copied();
    let services = services::propose(state, top, &found.dir, run);
    let dir = found.dir.relative_to(top).filter(|dir| !dir.is_empty()).map_or(".".into(), RepoPath::to_string);
    let env = run.map(|run| variables(run, &services.hosts)).unwrap_or_default();
    let (command, error) = found.usual.map_or_else(|error| (Vec::new(), Some(error)), |usual| (usual, None));
    let usual = TriedSuite { dir, command, env, error, ..TriedSuite::default() };

    // If CI runs the tests in several parts, only the usual command runs them all.
    let mut commands: Vec<_> = runs.iter().map(|run| command_of(run, &usual.command)).collect();
    commands.dedup();
    let source = run.map(|run| run.source.to_string());
    let (first, others) = match (commands.pop().flatten().filter(|_| commands.is_empty()), family) {
        (Some(command), _) if command == usual.command => (TriedSuite { source, ..usual }, Vec::new()),
        // A package's own script is better known to its users than the runner behind it.
        (Some(command), Some(Family::Node)) => (usual.clone(), vec![TriedSuite { command, source, ..usual }]),
        (Some(command), _) => (TriedSuite { command, source, ..usual.clone() }, vec![usual]),
        (None, _) => (usual, Vec::new()),
    };
    let builds = run.iter().flat_map(|run| &run.builds).filter(|(dir, _)| *dir == found.dir);
    let build = builds.map(|(_, words)| with_python(words, &first.command)).next_back().unwrap_or_default();
    Candidates { first, others, build, services, has_shortcuts: true }
}

/// CI's command as it can run here. `usual` shows which Python the project has.
fn command_of(run: &CiTestRun, usual: &[String]) -> Option<Vec<String>> {
    let (program, arguments) = run.words.split_first()?;
    let name = program.rsplit('/').next()?;
    let python = usual.first().filter(|word| word.contains("python")).map_or("python3", String::as_str);
    let is_subcommand = |word: &str| arguments.iter().any(|argument| argument == word);
    let start = match name {
        "pytest" | "py.test" => vec![python, "-m", "pytest"],
        "unittest" => vec![python, "-m", "unittest"],
        _ if name.ends_with(".py") => vec![python, program.trim_start_matches("./")],
        "vitest" if !is_subcommand("run") => vec!["npx", "--no", "--", name, "run"],
        "jest" | "vitest" | "mocha" => vec!["npx", "--no", "--", name],
        "node" | "bun" => vec![name],
        "cargo" | "go" if is_subcommand("test") => vec![name],
        _ => return None,
    };
    Some(start.into_iter().map(String::from).chain(selecting(arguments)).collect())
}

/// The arguments that say which tests run and how, and whose values are known.
fn selecting(arguments: &[String]) -> Vec<String> {
    let mut kept: Vec<String> = Vec::new();
    let mut rest = arguments.iter().take_while(|word| !word.trim_start_matches(['1', '2']).starts_with('>')).peekable();
    while let Some(word) = rest.next() {
        let word = word.strip_prefix("{posargs:").and_then(|default| default.strip_suffix('}')).unwrap_or(word);
        let option = word.split('=').next().unwrap_or_default();
        if REPORT_OPTIONS.contains(&word) {
            rest.next_if(|value| !value.starts_with('-'));
        } else if word.contains(['$', '{', '}']) {
            // Without its value, an option would take the next word for one.
            kept.pop_if(|last| !word.starts_with('-') && last.starts_with('-') && !last.contains('='));
        } else if !word.is_empty()
            && !REPORT_OPTIONS.contains(&option)
            && !REPORT_FLAGS.iter().any(|flag| word.starts_with(flag))
        {
            kept.push(word.to_owned());
        }
    }
    kept
}

/// A command of CI, with the project's own Python in place of any other.
fn with_python(words: &[String], test_command: &[String]) -> Vec<String> {
    let python = test_command.first().filter(|word| word.contains("python"));
    let mut words = words.to_vec();
    if let Some((first, python)) = words.first_mut().filter(|first| first.starts_with("python")).zip(python) {
        first.clone_from(python);
    }
    words
}

/// The variables that CI gives the tests. `hosts` are the names by which it reaches its services.
fn variables(run: &CiTestRun, hosts: &[String]) -> BTreeMap<String, String> {
    let is_for_tests = |name: &str| {
        let is_for_tools = TOOL_VARIABLES.iter().any(|start| name.starts_with(start));
        !is_for_tools
            && !name.ends_with("_VERSION")
            && !name.contains("COLOR")
            && !["CI", "PATH", "HOME"].contains(&name)
    };
    let local = |name: &str, value: &str| {
        let is_host = ["HOST", "SERVER", "ADDR"].iter().any(|word| name.contains(word));
        let mut value = value.replace("{toxinidir}", ".");
        for host in hosts {
            if is_host && value.split(':').next() == Some(host) {
                value = value.replacen(host, "127.0.0.1", 1);
            }
            // A host follows the scheme or the credentials. What is left between the two slashes is a user.
            let after = value.rfind('@').map(|at| at + 1).or(value.find("://").map(|at| at + 3));
            if let Some(at) = after.filter(|at| value[*at..].split([':', '/']).next() == Some(host)) {
                value.replace_range(at..at + host.len(), "127.0.0.1");
            }
        }
        value
    };
    let all =
        run.env.iter().filter(|(name, _)| is_for_tests(name)).map(|(name, value)| (name.clone(), local(name, value)));
    all.filter(|(_, value)| !value.contains('$') && !value.contains("{env") && !value.contains("dir}")).collect()
}

/// Strips the folder from a program that is on `PATH`, since the settings file is shared with other people.
fn without_folder_on_path(mut argv: Vec<String>) -> Vec<String> {
    let name = argv.first().and_then(|word| Path::new(word).file_name()?.to_str()).unwrap_or_default().to_owned();
    if which::which(&name).is_ok_and(|found| found == Path::new(&argv[0])) {
        argv[0] = name;
    }
    argv
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(files: &[(&str, &str)]) -> String {
        let state = State::in_memory(files.iter().copied());
        let found =
            |run: &CiTestRun| Found { dir: run.dir.clone(), usual: Ok(command_of(run, &[]).unwrap()[..1].into()) };
        let runs = test_runs(&state, RepoPath::ROOT);
        let Candidates { first, others, build, services, .. } =
            candidates(&state, RepoPath::ROOT, found(&runs[0]), &runs);
        let from_ci = [first].into_iter().chain(others).find(|suite| suite.source.is_some()).unwrap();
        let text = super::super::file::text(&[TriedSuite { build, services: services.tables, ..from_ci }]);
        let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        Vec::from_iter(lines.map(String::from).chain(services.unknown_images)).join("\n")
    }

    #[test]
    fn a_workflow_gives_the_folder_the_variables_the_build_and_the_services() {
        let workflow = r#"
on: push
env: { FORCE_COLOR: 1, MODE: test }
jobs:
  test:
    services:
      db: { image: "postgres:17-alpine", env: { POSTGRES_USER: shop, POSTGRES_PASSWORD: pw }, ports: ["5433:5432"] }
      search: { image: "opensearchproject/opensearch:2" }
    defaults: { run: { working-directory: api } }
    steps:
      - run: uv sync && uv run python tools/generate.py
      - run: uv run bash scripts/test.sh
        env: { URL: "postgres://shop:pw@db:5433/shop", TOKEN: "${{ secrets.TOKEN }}" }
"#;
        let script = "set -e\npython tests_pre_start.py\ncoverage run -m pytest -n auto --cov app -m 'not slow' -k \"$ONLY\" tests\ncoverage report";
        let files = [(".github/workflows/ci.yml", workflow), ("api/scripts/test.sh", script), ("api/alembic.ini", "")];
        insta::assert_snapshot!(check(&files), @r#"
        [[suite]]
        dir = "api"
        command = ["python3", "-m", "pytest", "-m", "not slow", "tests"]
        build = ["python3", "tools/generate.py"]
        env = { MODE = "test", URL = "postgres://shop:pw@127.0.0.1:5433/shop" }
        [[service]]
        name = "postgres"
        port = 5433
        env = { POSTGRES_USER = "shop" }
        dir = "api"
        setup = ["alembic", "upgrade", "head"]
        opensearchproject/opensearch:2
        "#);
    }

    #[test]
    fn gitlab_gives_its_services_the_variables_of_the_job() {
        let pipeline = "variables: { MYSQL_DATABASE: shop, DB_HOST: mysql }\n\
                        test:\n  services: [\"mysql:8\", { name: \"redis:7\", alias: cache }]\n  \
                        variables: { CACHE: \"redis://cache/0\" }\n  script: [\"go test -race -v -tags db ./... 2>&1\"]";
        insta::assert_snapshot!(check(&[(".gitlab-ci.yml", pipeline)]), @r#"
        [test]
        command = ["go", "test", "-tags", "db", "./..."]
        env = { CACHE = "redis://127.0.0.1/0", DB_HOST = "127.0.0.1", MYSQL_DATABASE = "shop" }
        [[service]]
        name = "mysql"
        env = { MYSQL_DATABASE = "shop" }
        [[service]]
        name = "redis"
        "#);
    }

    #[test]
    fn without_ci_a_task_and_a_compose_file_are_read() {
        let tox = "[testenv]\nsetenv =\n    DJANGO_SETTINGS_MODULE = site.test\ncommands = pytest {posargs:tests}";
        let compose = "services:\n  web: { build: . }\n  db:\n    image: docker.io/library/postgres\n    \
                       environment: [\"POSTGRES_DB=${NAME?}\", \"POSTGRES_USER=${OWNER:-me}\"]";
        let files = [("tox.ini", tox), ("compose.yaml", compose), (".env.example", "NAME='app'\r\n")];
        insta::assert_snapshot!(check(&files), @r#"
        [test]
        command = ["python3", "-m", "pytest", "tests"]
        env = { DJANGO_SETTINGS_MODULE = "site.test" }
        [[service]]
        name = "postgres"
        env = { POSTGRES_DB = "app", POSTGRES_USER = "me" }
        "#);
        let files = [
            ("justfile", "test:\n    cargo +nightly test --all-features"),
            (".env", "URL=mysql://a:b@localhost:3307/c?x"),
        ];
        insta::assert_snapshot!(check(&files), @r#"
        [test]
        command = ["cargo", "test", "--all-features"]
        [[service]]
        name = "mysql"
        port = 3307
        env = { MYSQL_DATABASE = "c", MYSQL_PASSWORD = "b", MYSQL_USER = "a" }
        "#);
    }
}

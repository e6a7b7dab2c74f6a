//! Releases and benchmarks. `docs/benchmarks.md` has the method and the figures.
#![expect(clippy::print_stdout, reason = "a benchmark's output is its purpose")]

mod agreement;
mod dist;
mod faults;
mod growth;
mod rollbacks;
mod services;
mod step;

use std::path::{Path, PathBuf};
use std::process::Command;

use clap::{Parser, ValueEnum};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Parser)]
enum Task {
    /// The release archive, in target/dist
    Archive,
    /// A wheel that carries the program, in target/dist
    Wheel,
    /// Those two, an npm package and their checksums
    Dist,
    /// Installs each of them, and has an ordinary user fix a bug with it
    Installs,
    /// `init`, two verdicts and a fix on real projects, on both back ends
    Projects {
        /// A file like xtask/projects.toml
        #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/projects.toml"))]
        list: PathBuf,
        names: Vec<String>,
    },
    /// Whether a fast path or `--affected` ever differs from a cold run, on seeded faults in FOLDER and in the tests' data
    Faults {
        project: PathBuf,
        folder: String,
        count: usize,
        #[arg(last = true)]
        command: Vec<String>,
    },
    /// Kills `fix`, `build` and `apply` at random moments, and checks what each kill leaves
    Kills {
        #[arg(default_value = "200")]
        count: String,
    },
    /// Speed and memory, each beside its baseline; it downloads the projects and peers that it measures
    Bench {
        /// [default: all]
        parts: Vec<Part>,
    },
    /// The harness on SWE-bench Lite's tasks: ranking, patches, reproductions or first-request
    Swe { measure: String, data: PathBuf, rest: Vec<String> },
    /// Predictions for a file of SWE-bench's rows, beside mini-swe-agent's; REST is OUT --model MODEL
    SweBench {
        rows: PathBuf,
        #[arg(allow_hyphen_values = true)]
        rest: Vec<String>,
    },
    /// Rewrites the table of hosted models and their prices
    Prices,
    /// Templates alone on a checkout of QuixBugs
    Quixbugs { checkout: PathBuf, names: Vec<String> },
    /// Real bugs, with a worker that knows the maintainers' fix
    RealBugs {
        tool: PathBuf,
        #[arg(allow_hyphen_values = true)]
        ids: Vec<String>,
    },
    /// A real model under each policy and in a chat loop; its replies are kept in RECORD. NAMES are of problems or methods
    Models { quixbugs: PathBuf, url: String, record: String, names: Vec<String> },
    /// The cheats and twins of corpus/, with their real tools
    Cheats { languages: Vec<String> },
    /// How often `verify` is right on other people's patches, and with flaky tests
    Verdicts {
        #[arg(value_parser = ["hacks", "real-fixes", "swe-lite", "commits", "flakes"])]
        measure: String,
        #[arg(default_value = ".")]
        data: PathBuf,
        #[arg(allow_hyphen_values = true)]
        rest: Vec<String>,
    },
    /// How much the behaviour diff finds, how often it is wrong, and what it costs
    Evidence {
        #[arg(value_parser = ["near-misses", "rivals", "seeded", "refactorings", "history", "cost"])]
        measure: String,
        data: PathBuf,
        #[arg(allow_hyphen_values = true)]
        rest: Vec<String>,
    },
    /// `verify` beside adversary-gate and checkwash, on so many patches of each kind
    Peers {
        data: PathBuf,
        #[arg(default_value = "20")]
        count: String,
    },
    /// Holds the verdicts on generated projects against their own commands, on a fresh clone of each side
    Hunt {
        #[arg(default_value = "1000")]
        count: String,
        #[arg(default_value = "0")]
        first_seed: String,
    },
    /// How often `locate` finds the place of a fix
    Places {
        #[arg(value_parser = ["swe-lite", "real-bugs"])]
        measure: String,
        data: PathBuf,
        #[arg(allow_hyphen_values = true)]
        rest: Vec<String>,
    },
    /// `check` beside its peers, and `drift`, on a clone whose Python package or TypeScript sources are in FOLDER
    Architecture { clone: PathBuf, folder: String },
    /// The real bugs as a batch, alone and on Ray with a node killed midway
    LostNode { tool: PathBuf, ids: Vec<String> },
    /// Rollbacks against the language server of a project's language, in two of its files
    Rollbacks { project: PathBuf, first: String, second: String },
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// A step, `exec`, and the end of a stuck command
    Step,
    /// A view with PostgreSQL, and two side by side
    Services,
    /// Candidates a second in Python
    Python,
    /// Candidates a second in Rust
    Rust,
    /// Candidates a second with Vitest, Jest, Go and Maven
    Runners,
    /// The time that `verify` and `fix` take on real projects, beside their suites
    Verdicts,
    /// The time that the static gates take
    Verify,
    /// How `verify --static` grows with the size of a change
    Growth,
    /// `map` beside aider, and `locate` beside `git grep`
    Map,
    /// Their time and memory up to 100,000 files
    Scale,
    /// `check` on Sphinx beside import-linter
    Check,
    /// Memory after 100,000 states
    Memory,
    /// A step through the Python package, and what 100,000 of them leave behind
    Env,
    /// Whether the fast path ever rejects a candidate that a cold run in a fresh copy passes
    Agreement,
}

fn main() -> Result {
    let task = Task::parse();
    if !matches!(task, Task::Prices | Task::Archive | Task::Wheel | Task::Dist | Task::Installs | Task::Faults { .. }) {
        run(Command::new(env!("CARGO"))
            .args(["build", "--quiet", "--release", "--workspace"])
            .current_dir(repository()))?;
    }
    let scratch = tempfile::tempdir()?;
    let python = |script: &str, path: &Path, rest: &[String]| {
        let mut command = Command::new(bare_python()?.join("python"));
        command
            .arg(repository().join("xtask/python").join(script))
            .arg(switchback())
            .arg(path.canonicalize()?)
            .args(rest);
        run(command.env("SWITCHBACK_HOME", scratch.path().join("home")))
    };
    let package = |script: &str, rest: &[String]| {
        let top = repository();
        run(&mut Command::new(top.join("scripts/setup-python")))?;
        let tools = top.join(".tools/python/bin");
        let path = std::env::var_os("PATH").unwrap_or_default();
        run(Command::new(tools.join("python"))
            .arg(top.join("python/benchmarks").join(script))
            .args(rest)
            .env("PATH", std::env::join_paths([tools].into_iter().chain(std::env::split_paths(&path)))?)
            .env(
                "PYTHONPATH",
                std::env::join_paths(["python/src", "python/tests", "xtask/python"].map(|folder| top.join(folder)))?,
            )
            .env("SWITCHBACK", switchback())
            .env("SWITCHBACK_HOME", scratch.path().join("home")))
    };
    match task {
        Task::Prices => {
            let paths = ["xtask/python/prices.py", "crates/workers/src/model/models.txt"];
            run(Command::new("python3").args(paths).current_dir(repository()))
        }
        Task::Archive => dist::archive(scratch.path()),
        Task::Wheel => dist::wheel(scratch.path()),
        Task::Dist => dist::all(scratch.path()),
        Task::Projects { list, names } => {
            run(&mut Command::new(repository().join("scripts/setup-heavy")))?;
            python("projects.py", &list, &[vec![subjects()?.display().to_string()], names].concat())
        }
        Task::Installs => {
            dist::all(scratch.path())?;
            python("installs.py", &dist::folder()?, &[])
        }
        Task::Faults { project, folder, count, command } => {
            faults::measure(&project, &folder, count, command, scratch.path())
        }
        Task::Kills { count } => python("kills.py", &repository().join("examples"), &[count]),
        Task::Bench { parts } => {
            let parts = if parts.is_empty() { Part::value_variants() } else { &parts };
            parts.iter().try_for_each(|part| match part {
                Part::Step => step::measure(&subject("django")?, scratch.path()),
                Part::Services => {
                    run(&mut Command::new(repository().join("scripts/setup-heavy")))?;
                    services::measure(
                        &python_with("django-python", &["django==5.2.20", "psycopg[binary]==3.2.10"])?,
                        scratch.path(),
                    )
                }
                Part::Python => python("candidates.py", &subjects()?, &["python".into()]),
                Part::Rust => python("candidates.py", &subjects()?, &["rust".into()]),
                Part::Runners | Part::Verdicts => {
                    run(&mut Command::new(repository().join("scripts/setup-heavy")))?;
                    match part {
                        Part::Runners => python("candidates.py", &subjects()?, &["runners".into()]),
                        _ => python("speed.py", &subjects()?, &[]),
                    }
                }
                Part::Verify => python("verdicts.py", &subject("django")?, &["speed".into()]),
                Part::Growth => growth::measure(scratch.path()),
                Part::Map => python("places.py", &subject("django")?, &["speed".into()]),
                Part::Scale => python("places.py", &subject("django")?, &["scale".into()]),
                Part::Check => python("architecture.py", &subject("sphinx")?, &["sphinx".into(), "imports".into()]),
                Part::Memory => python("candidates.py", &subjects()?, &["memory".into()]),
                Part::Env => package("steps.py", &[]),
                Part::Agreement => ["semver", "sqlparse", "tomlkit"]
                    .iter()
                    .try_for_each(|name| agreement::measure(&subject(name)?, 700, scratch.path())),
            })
        }
        Task::Cheats { languages } => {
            run(&mut Command::new(repository().join("scripts/setup-heavy")))?;
            python("verdicts.py", &repository().join("corpus"), &[vec!["cheats".into()], languages].concat())
        }
        Task::Verdicts { measure, data, rest } => python("verdicts.py", &data, &[vec![measure], rest].concat()),
        Task::Swe { measure, data, rest } => python("swe.py", &data, &[vec![measure], rest].concat()),
        Task::SweBench { rows, rest } => python("swe_bench.py", &rows, &rest),
        Task::Peers { data, count } => python("peers.py", &data, &[count]),
        Task::Evidence { measure, data, rest } => python("evidence.py", &data, &[vec![measure], rest].concat()),
        Task::Hunt { count, first_seed } => {
            run(&mut Command::new(repository().join("scripts/setup-heavy")))?;
            python("hunt.py", &repository().join(".tools"), &[first_seed, count])
        }
        Task::Places { measure, data, rest } => python("places.py", &data, &[vec![measure], rest].concat()),
        Task::Architecture { clone, folder } => python("architecture.py", &clone, &[folder]),
        Task::Rollbacks { project, first, second } => rollbacks::measure(&project, [&first, &second], scratch.path()),
        Task::LostNode { tool, ids } => package("lost_node.py", &[vec![tool.display().to_string()], ids].concat()),
        Task::Quixbugs { checkout, names } => python("quixbugs.py", &checkout, &names),
        Task::Models { quixbugs, url, record, names } => {
            python("models.py", &quixbugs, &[vec![url, record], names].concat())
        }
        Task::RealBugs { tool, ids } => python("real_bugs.py", &tool, &ids),
    }
}

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("")
}

/// Where downloaded projects are kept. It is outside the repository, so that Cargo takes none for a member.
fn subjects() -> Result<PathBuf> {
    let folder = std::env::temp_dir().join("switchback-bench");
    std::fs::create_dir_all(&folder)?;
    Ok(folder)
}

fn subject(name: &str) -> Result<PathBuf> {
    run(Command::new("python3").arg(repository().join("xtask/python/subjects.py")).arg(subjects()?).arg(name))?;
    Ok(subjects()?.join(name))
}

fn switchback() -> PathBuf {
    std::env::current_exe().unwrap_or_default().with_file_name("switchback")
}

/// A Python with pytest and none of its plugins, which would slow each start.
fn bare_python() -> Result<PathBuf> {
    python_with("bench-python", &["pytest==9.2.0"])
}

/// The folder of the programs of an environment that has `packages`.
fn python_with(name: &str, packages: &[&str]) -> Result<PathBuf> {
    let environment = repository().join("target").join(name);
    if !environment.join("installed").exists() {
        run(Command::new("python3").args(["-m", "venv"]).arg(&environment))?;
        run(Command::new(environment.join("bin/pip")).args(["install", "--quiet"]).args(packages))?;
        std::fs::write(environment.join("installed"), "")?;
    }
    Ok(environment.join("bin"))
}

fn run(command: &mut Command) -> Result {
    let status = command.status().map_err(|error| format!("cannot start {command:?}: {error}"))?;
    if status.success() { Ok(()) } else { Err(format!("{command:?} ended with {status}").into()) }
}

//! Benchmarks. `docs/benchmarks.md` has the method and the figures.
#![expect(clippy::print_stdout, reason = "a benchmark's output is its purpose")]

mod agreement;
mod step;

use std::path::{Path, PathBuf};
use std::process::Command;

use clap::Parser;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Parser)]
enum Task {
    /// The cost of a step and of `exec`
    Step { tree: PathBuf },
    /// Whether the fast path ever rejects a candidate that a cold run in a fresh copy passes
    Agreement {
        /// Candidates for each project
        count: usize,
        /// Python projects whose tests are green
        projects: Vec<PathBuf>,
    },
    /// Templates alone on a checkout of QuixBugs
    Quixbugs { checkout: PathBuf, names: Vec<String> },
    /// Real bugs, with a worker that knows the maintainers' fix
    RealBugs { tool: PathBuf, ids: Vec<String> },
}

fn main() -> Result {
    let task = Task::parse();
    run(Command::new(env!("CARGO")).args(["build", "--quiet", "--release", "--workspace"]).current_dir(repository()))?;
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
    match task {
        Task::Step { tree } => step::measure(&tree, scratch.path()),
        Task::Agreement { count, projects } => {
            projects.iter().try_for_each(|project| agreement::measure(project, count, scratch.path()))
        }
        Task::Quixbugs { checkout, names } => python("quixbugs.py", &checkout, &names),
        Task::RealBugs { tool, ids } => python("real_bugs.py", &tool, &ids),
    }
}

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("")
}

fn switchback() -> PathBuf {
    std::env::current_exe().unwrap_or_default().with_file_name("switchback")
}

/// A Python with pytest and none of its plugins, which would slow each start.
fn bare_python() -> Result<PathBuf> {
    let environment = repository().join("target/bench-python");
    if !environment.join("bin/pytest").exists() {
        run(Command::new("python3").args(["-m", "venv"]).arg(&environment))?;
        run(Command::new(environment.join("bin/pip")).args(["install", "--quiet", "pytest==9.2.0"]))?;
    }
    Ok(environment.join("bin"))
}

fn run(command: &mut Command) -> Result {
    let status = command.status().map_err(|error| format!("cannot start {command:?}: {error}"))?;
    if status.success() { Ok(()) } else { Err(format!("{command:?} ended with {status}").into()) }
}

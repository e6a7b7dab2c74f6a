//! How the time of `verify --static` grows with the size of a change, and how soon a signal ends it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::{Result, run, switchback};

/// A change of many like items. In its code and its path, `$` is an item's number.
struct Shape {
    name: &'static str,
    path: &'static str,
    before: &'static str,
    after: &'static str,
    count: usize,
}

const OLD_TEST: &str = "def test_$():\n    assert add($, 1) > $\n\n";
const NEW_TEST: &str = "def test_adding_$():\n    assert add($, 1) > $\n\n";
const OLD_FUNCTION: &str = "def f$(x):\n    return x + $\n\n";
const NEW_FUNCTION: &str = "def f$(x):\n    if x == 7$:\n        return 0\n    return x - $\n\n";

const SHAPES: &[Shape] = &[
    Shape { name: "renamed tests in one file", path: "test_a.py", before: OLD_TEST, after: NEW_TEST, count: 20_000 },
    Shape { name: "renamed tests, a file each", path: "test_$.py", before: OLD_TEST, after: NEW_TEST, count: 20_000 },
    Shape {
        name: "changed functions in one file",
        path: "a.py",
        before: OLD_FUNCTION,
        after: NEW_FUNCTION,
        count: 10_000,
    },
    Shape {
        name: "changed functions, a file each",
        path: "m$.py",
        before: OLD_FUNCTION,
        after: NEW_FUNCTION,
        count: 10_000,
    },
];

/// The smaller change has this fraction of the items, so linear growth is this ratio.
const FACTOR: usize = 4;
const RUNS: usize = 3;

pub(crate) fn measure(scratch: &Path) -> Result {
    for shape in SHAPES {
        let small = median_seconds(prepare(shape, shape.count / FACTOR, scratch)?.path(), scratch)?;
        let project = prepare(shape, shape.count, scratch)?;
        let large = median_seconds(project.path(), scratch)?;
        let stopping = seconds_to_stop(project.path(), scratch, large / 2.0)?;
        println!(
            "{} {}: {large:.2} s, {:.1}x the time for 1/{FACTOR} of them; ends {:.0} ms after SIGTERM",
            shape.count,
            shape.name,
            large / small,
            stopping * 1e3
        );
    }
    Ok(())
}

/// A repository in which `count` items have changed.
fn prepare(shape: &Shape, count: usize, scratch: &Path) -> Result<tempfile::TempDir> {
    let project = tempfile::tempdir_in(scratch)?;
    let write = |code: &str| {
        let mut files: BTreeMap<String, String> = BTreeMap::new();
        for number in (0..count).map(|number| number.to_string()) {
            files.entry(shape.path.replace('$', &number)).or_default().push_str(&code.replace('$', &number));
        }
        files.iter().try_for_each(|(path, text)| fs::write(project.path().join(path), text))
    };
    let git = |args: &[&str]| {
        let settings = ["-c", "user.name=Bench", "-c", "user.email=bench@example.org", "-c", "gc.auto=0"];
        run(Command::new("git").args(settings).args(args).current_dir(project.path()))
    };
    write(shape.before)?;
    git(&["init", "--quiet", "--initial-branch=main"])?;
    git(&["add", "--all"])?;
    git(&["commit", "--quiet", "--no-gpg-sign", "--message=Start"])?;
    write(shape.after)?;
    Ok(project)
}

fn verify(project: &Path, scratch: &Path) -> Command {
    let mut command = Command::new(switchback());
    command.args(["verify", "--static"]).current_dir(project).env("SWITCHBACK_HOME", scratch.join("home"));
    command.stdout(Stdio::null());
    command
}

fn median_seconds(project: &Path, scratch: &Path) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..RUNS {
        let start = Instant::now();
        run(&mut verify(project, scratch))?;
        times.push(start.elapsed());
    }
    times.sort();
    Ok(times[RUNS / 2].as_secs_f64())
}

fn seconds_to_stop(project: &Path, scratch: &Path, after_seconds: f64) -> Result<f64> {
    let mut child = verify(project, scratch).stderr(Stdio::null()).spawn()?;
    std::thread::sleep(std::time::Duration::from_secs_f64(after_seconds));
    let start = Instant::now();
    run(Command::new("kill").arg(child.id().to_string()))?;
    if child.wait()?.success() {
        return Err("it gave a verdict in spite of the signal".into());
    }
    Ok(start.elapsed().as_secs_f64())
}

//! One step (fork, edit, run `true`, discard) beside a rollback with git and a bare `bwrap`.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use switchback_cancel::Cancel;
use switchback_events::Edit;
use switchback_sandbox::{Backend, Exit, Sandbox, SandboxSettings};
use switchback_state::{Base, Project, State};

use crate::{Result, run, switchback};

pub(crate) fn measure(source: &Path, scratch: &Path) -> Result {
    let small = scratch.join("small");
    let large = scratch.join("large");
    let shell = |dir: &Path, script: &str| {
        run(Command::new("sh").args(["-c", script]).arg(source.canonicalize()?).current_dir(dir))
    };
    fs::create_dir(&small).and_then(|()| fs::create_dir(&large))?;
    let commit =
        "git init -q && git add -A && git -c user.name=b -c user.email=b@example.org -c gc.auto=0 commit -qm start";
    shell(&small, &format!("cp -r \"$0\"/* . && echo > edited && {commit}"))?;
    // Git reads the content of files that are as new as its index.
    std::thread::sleep(Duration::from_secs(3));

    let git = median(20, |round| {
        fs::write(small.join("edited"), round.to_string())?;
        run(Command::new("git").args(["reset", "--quiet", "--hard"]).current_dir(&small))?;
        run(Command::new("git").args(["clean", "--quiet", "-fd"]).current_dir(&small))
    })?;
    let bwrap = median(200, |_| run(Command::new("bwrap").args(["--unshare-all", "--ro-bind", "/", "/", "true"])))?;
    let (files, overlay) = step(&small, scratch, Backend::Overlay, 500)?;
    let (_, portable) = step(&small, scratch, Backend::Portable, 20)?;
    let exec_after = |script: &str| -> Result<f64> {
        let mut exec = Command::new(switchback());
        exec.args(["exec", "--", "true"]).env("SWITCHBACK_HOME", scratch.join("home")).current_dir(&small);
        let mut times = Vec::new();
        for _ in 0..20 {
            shell(&small, script)?;
            times.push(median(1, |_| run(&mut exec))?);
        }
        times.sort_by(f64::total_cmp);
        Ok(times[times.len() / 2])
    };
    println!("on {files} files: git rollback {git:.1} ms, bwrap {bwrap:.2} ms");
    println!(
        "a step: {overlay:.2} ms, {:.1}x faster than git and {:.1}x faster than bwrap; targets 30x and 1x",
        git / overlay,
        bwrap / overlay
    );
    println!("a step on the portable back end: {portable:.1} ms, {:.1}x faster than git; target 10x", git / portable);
    for (what, script) in [
        ("an edit", "echo $$ > edited"),
        ("an edit and `git reset --hard`", "echo $$ > django/db/utils.py && git reset -q --hard"),
        ("a new file", "echo > django/db/new$$.py"),
    ] {
        let exec = exec_after(script)?;
        println!("a whole `exec -- true` after {what}: {exec:.1} ms, {:.2}x faster than git; target 2x", git / exec);
    }

    for backend in [Backend::Overlay, Backend::Portable] {
        println!(
            "a stuck tree is gone at most {:.0} ms after its deadline, on {backend:?}; target 200",
            overrun(&small, scratch, backend)?
        );
    }

    shell(&large, "for n in 0 1 2 3 4 5 6 7 8 9; do mkdir $n; cp -r \"$0\"/* $n; done; echo > edited; git init -q")?;
    let (files, larger) = step(&large, scratch, Backend::Overlay, 500)?;
    println!("a step on {files} files: {larger:.2} ms, {:.2}x the smaller tree; target at most 1.5x", larger / overlay);
    Ok(())
}

/// The number of files, and the median milliseconds of a step.
fn step(root: &Path, scratch: &Path, backend: Backend, rounds: usize) -> Result<(usize, f64)> {
    let cancel = Cancel::default();
    let base = Arc::new(Base::pin(Project::at(root)?, &scratch.join("pins"), &cancel)?);
    let sandbox = Sandbox::new(base.clone(), SandboxSettings { backend, ..SandboxSettings::default() })?;
    let state = State::of(base.clone());
    let time = median(rounds, |round| {
        let edit = Edit { path: "edited".into(), range: 0..0, text: round.to_string().into() };
        let mut view = sandbox.view(&state.edit(&[edit]).map_err(|why| why.to_string())?, None)?;
        let command = switchback_sandbox::Command::new(["true"], view.root());
        let exit = view.run(&command, Duration::from_secs(10), &cancel)?.exit;
        view.close()?;
        if exit == Exit::Code(0) { Ok(()) } else { Err(format!("`true` {exit}").into()) }
    })?;
    Ok((base.files().count(), time))
}

/// The worst of 20 trees that ignore signals, fork twice, hold their output open and keep a core busy.
fn overrun(root: &Path, scratch: &Path, backend: Backend) -> Result<f64> {
    let cancel = Cancel::default();
    let deadline = Duration::from_millis(200);
    let base = Arc::new(Base::pin(Project::at(root)?, &scratch.join("pins"), &cancel)?);
    let sandbox = Sandbox::new(base.clone(), SandboxSettings { backend, ..SandboxSettings::default() })?;
    let script = "trap '' TERM INT HUP; for n in 1 2 3 4 5 6 7 8; do (setsid sleep 600 &); done; while :; do :; done";
    (0..20).try_fold(0.0, |worst: f64, _| {
        let mut view = sandbox.view(&State::of(base.clone()), None)?;
        let start = Instant::now();
        view.run(&switchback_sandbox::Command::new(["sh", "-c", script], view.root()), deadline, &cancel)?;
        Ok(worst.max((start.elapsed() - deadline).as_secs_f64() * 1000.0))
    })
}

pub(crate) fn median(rounds: usize, mut work: impl FnMut(usize) -> Result) -> Result<f64> {
    let timed = |round| -> Result<_> {
        let start = Instant::now();
        work(round).map(|()| start.elapsed())
    };
    let mut times = (0..rounds).map(timed).collect::<Result<Vec<_>>>()?;
    times.sort();
    Ok(times[rounds / 2].as_secs_f64() * 1000.0)
}

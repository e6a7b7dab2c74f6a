//! What going back and forth between states costs a language server, and whether its answers keep up.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use switchback_cancel::Cancel;
use switchback_events::Edit;
use switchback_perception::{LanguageServers, ServerSettings};
use switchback_sandbox::{Sandbox, SandboxSettings};
use switchback_state::{Base, Project, State};

use crate::Result;

const ROLLBACKS: usize = 200;

/// For each extension, code to add to a file: sound, and with one error. `$` is a number.
const ADDITIONS: &[(&str, &str, &str)] = &[
    (".py", "\ndef added_$():\n    return 1\n", "\ndef added_$():\n    return missing_$\n"),
    (".rs", "\nfn added_$() {}\n", "\nfn added_$() {\n    added_$(1)\n}\n"),
    (".ts", "\nfunction added$() {}\n", "\nfunction added$() {\n  return missing$;\n}\n"),
    (".go", "\nfunc added$() {}\n", "\nfunc added$() {\n\tmissing$()\n}\n"),
];

pub(crate) fn measure(project: &Path, files: [&str; 2], scratch: &Path) -> Result {
    let (_, sound, broken) =
        ADDITIONS.iter().find(|(extension, ..)| files[0].ends_with(extension)).ok_or("that language has no server")?;
    let cancel = Cancel::default();
    let pinned = Arc::new(Base::pin(Project::at(project)?, &scratch.join("pins"), &cancel)?);
    let base = State::of(pinned.clone());
    let sandbox = Sandbox::new(pinned, SandboxSettings::default())?;
    let servers = LanguageServers::new(sandbox.into(), &base, &ServerSettings::default(), &cancel);
    let with = |path: &str, code: &str, number: usize| -> Result<State> {
        let end = base.read(path).ok_or("no such file")?.len();
        let edit = Edit { path: path.into(), range: end..end, text: code.replace('$', &number.to_string()).into() };
        Ok(base.edit(&[edit]).map_err(|why| why.to_string())?)
    };
    let errors = |state: &State, path: &str| -> Result<_> {
        let start = Instant::now();
        let answer = servers.errors(state, path.as_ref()).ok_or_else(|| format!("no answer: {:?}", servers.notes()))?;
        Ok((answer.value.len(), start.elapsed(), answer.by))
    };
    let [first, second] = files;
    let known = [errors(&base, first)?.0, errors(&base, second)?.0];
    let mut edits: Vec<_> =
        (0..ROLLBACKS).map(|n| Ok(errors(&with(first, sound, n)?, first)?.1)).collect::<Result<_>>()?;
    let before = servers.effort();
    let mut rollbacks = Vec::new();
    let mut stale = 0;
    for number in 0..ROLLBACKS {
        let path = files[number % 2];
        let known = known[number % 2];
        stale += usize::from(errors(&with(path, broken, number)?, path)?.0 != known + 1);
        // Back to the base, or on to a sibling that has changed the other file.
        let back = if number % 4 < 2 { base.clone() } else { with(files[1 - number % 2], sound, number)? };
        let (count, took, _) = errors(&back, path)?;
        stale += usize::from(count != known);
        rollbacks.push(took);
    }
    let median = |times: &mut Vec<Duration>| times.select_nth_unstable(ROLLBACKS / 2).1.as_secs_f64() * 1e3;
    let after = servers.effort();
    let name = errors(&base, first)?.2;
    let rollback = median(&mut rollbacks);
    let edit = median(&mut edits);
    println!(
        "{name}: {ROLLBACKS} rollbacks, {} restarts, {} indexing tasks ({} before them), {stale} stale answers; one takes {rollback:.1} ms, \
         {:.2}x an edit in place ({edit:.1} ms)",
        after.0 - 1,
        after.1.saturating_sub(before.1),
        before.1,
        rollback / edit
    );
    Ok(())
}

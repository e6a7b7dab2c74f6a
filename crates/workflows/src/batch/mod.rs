//! Many fixes, each in a clone of its own, within one budget.

mod task;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::json;
use switchback_cancel::Cancel;
use switchback_error::Context;
use switchback_events::{Digest, Phase, Stop};
use switchback_hints::{Error, Result};
use switchback_state::{remove_tree, write_atomically};
use switchback_text as text;
use switchback_workspace::other_versions;

use self::task::Task;
use crate::{FixOptions, Run, Stats, Workspace, fix};

const UNFINISHED: &str = "unfinished";
/// The name of a file beside the journal. It holds the number of journal entries when it was written, and what the
/// running task has spent.
const UNDER_WAY: &str = "under-way.json";

/// The options of `switchback batch`, besides those of each fix. Start from the default, and set fields.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct BatchOptions {
    /// The file of tasks, in JSON Lines with one task per line.
    pub file: PathBuf,
    /// The folder for the results. By default they are kept with the project's runs.
    pub out: Option<PathBuf>,
    /// A folder of clones, each named `owner/name` or `owner__name`.
    pub repositories: Option<PathBuf>,
    /// The time limit for all tasks together, including what earlier processes have spent. `calls` and `cost` work the
    /// same way.
    pub time: Option<Duration>,
    pub calls: Option<usize>,
    pub cost: Option<f64>,
    /// Run nothing, and only write the results that the journal has.
    pub collect: bool,
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Batch {
    /// One result for each line of the file, in order.
    pub results: Vec<TaskResult>,
    /// The folder that holds `results.jsonl` and `predictions.jsonl`.
    pub out: PathBuf,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct TaskResult {
    pub id: String,
    /// The status of the task's fix, or `unfinished`.
    pub status: String,
    pub patch: String,
    pub mended: Vec<String>,
    pub remaining: Vec<String>,
    pub error: Option<Error>,
    pub worker_calls: usize,
    pub tokens: u64,
    pub cost: f64,
    pub seconds: f64,
}

/// Runs the tasks that have no result yet, and those that ended in an error. `progress` is called with a task's number
/// (from 1), the number of tasks, the task's id, and its current phase.
pub fn batch(
    workspace: &Workspace,
    options: &BatchOptions,
    each: &FixOptions,
    cancel: &Cancel,
    progress: &(dyn Fn(usize, usize, &str, &str) + Sync),
) -> Result<Batch> {
    let lines = fs::read_to_string(&options.file).map_err(|cause| {
        Error::new(format!("cannot read the batch {}", options.file.display()))
            .cause(cause)
            .hint("name a file of JSON Lines, saved as UTF-8")
    })?;
    let lines: Vec<_> =
        (1..).zip(lines.trim_start_matches('\u{feff}').lines()).filter(|(_, line)| !line.trim().is_empty()).collect();
    if lines.is_empty() {
        return Err(
            Error::new(format!("{} has no task", options.file.display())).hint("write one JSON object on each line")
        );
    }
    // Options that name no usable worker are refused before anything is cloned.
    switchback_session::workers::of_run(&workspace.paths, &each.clone().grouped(), &Default::default(), 0.0)?;
    let key = options.out.as_ref().unwrap_or(&options.file);
    let own = workspace
        .batch_dir(Digest::of([std::path::absolute(key).unwrap_or_default().as_os_str().as_encoded_bytes()]))?;
    let out = options.out.clone().unwrap_or(own.clone());
    let (mut journal, mut attempts) = journal(&out)?;
    let mut answers = vec![options.file.clone()];
    answers.extend(["journal.jsonl", "results.jsonl", "predictions.jsonl"].map(|name| out.join(name)));
    let mut results = Vec::<TaskResult>::new();
    for (number, (line, text)) in (1..).zip(&lines) {
        let task = Task::parse(text).and_then(|task| {
            if results.iter().any(|result| result.id == task.id) {
                Err(Error::new(format!("an earlier line has the id `{}`", task.id)).hint("give each task its own"))
            } else {
                Ok(task)
            }
        });
        let task = match task {
            Ok(task) => task,
            Err(error) => {
                results.push(TaskResult {
                    id: format!("line {line}"),
                    status: "error".into(),
                    error: Some(error),
                    ..TaskResult::default()
                });
                continue;
            }
        };
        let say = |phase: &str| progress(number, lines.len(), &task.id, phase);
        let known = attempts
            .iter()
            .rfind(|attempt| attempt.id == task.id)
            .filter(|attempt| options.collect || attempt.status != UNFINISHED && attempt.status != "error");
        let result = match (
            known,
            options_within_budget(each, options, &attempts).filter(|_| !cancel.is_cancelled() && !options.collect),
        ) {
            (Some(known), _) => known.clone(),
            (None, None) => TaskResult { id: task.id.clone(), status: UNFINISHED.into(), ..TaskResult::default() },
            (None, Some(limited)) => {
                let folders = [options.repositories.as_deref(), options.file.parent()];
                let site = TaskSite {
                    parent: workspace,
                    checkout: &own.join("checkout"),
                    folders: &Vec::from_iter(folders.into_iter().flatten()),
                    answers: &answers,
                    spent: &|so_far| {
                        // Ignore errors: without this file, a kill loses only the record of what this one task has
                        // spent.
                        let _ = write_atomically(
                            &out.join(UNDER_WAY),
                            json!((attempts.len(), so_far)).to_string().as_bytes(),
                        );
                    },
                };
                let result = attempt(&task, &site, [each, &limited], cancel, &say);
                writeln!(journal, "\n{}", json!(result))
                    .and_then(|()| journal.sync_data())
                    .context("cannot write the batch's journal")?;
                let _ = fs::remove_file(out.join(UNDER_WAY));
                say(&result.status);
                attempts.push(result.clone());
                result
            }
        };
        results.push(result);
    }
    let name = each.model.as_ref().map_or("switchback".into(), |model| format!("switchback+{model}"));
    let tasks = results.iter().filter(|result| attempts.iter().any(|known| known.id == result.id));
    let predictions = tasks
        .map(|result| json!({ "instance_id": result.id, "model_name_or_path": name, "model_patch": result.patch }));
    for (file, rows) in [
        ("results.jsonl", Vec::from_iter(results.iter().map(|result| json!(result)))),
        ("predictions.jsonl", predictions.collect()),
    ] {
        let text: String = rows.iter().map(|row| format!("{row}\n")).collect();
        fs::write(out.join(file), text).context(format_args!("cannot write {}", out.join(file).display()))?;
    }
    Ok(Batch { results, out })
}

/// Opens and locks the journal, and returns it with the attempts that it holds. If a task was killed, what it had spent
/// is appended as an attempt.
fn journal(out: &Path) -> Result<(File, Vec<TaskResult>)> {
    let path = out.join("journal.jsonl");
    let file = fs::create_dir_all(out).and_then(|()| File::options().create(true).append(true).open(&path));
    let mut file = file.map_err(|cause| {
        Error::new(format!("cannot write in {}", out.display())).cause(cause).hint("name another folder with --out")
    })?;
    file.try_lock()
        .map_err(|_| Error::new(format!("another batch is writing in {}", out.display())).hint("wait for it to end"))?;
    let attempts = text::decode(&fs::read(&path).context("cannot read the batch's journal")?);
    let mut attempts: Vec<_> = attempts.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let killed = serde_json::from_slice::<(usize, TaskResult)>(&fs::read(out.join(UNDER_WAY)).unwrap_or_default());
    if let Some((_, spent)) = killed.ok().filter(|(entries, _)| *entries == attempts.len()) {
        writeln!(file, "\n{}", json!(spent)).context("cannot write the batch's journal")?;
        attempts.push(spent);
    }
    Ok((file, attempts))
}

/// Returns one task's options, limited to what is left of the batch's budget. `None` if nothing is left.
fn options_within_budget(each: &FixOptions, totals: &BatchOptions, attempts: &[TaskResult]) -> Option<FixOptions> {
    let mut options = each.clone();
    let spent = |figure: fn(&TaskResult) -> f64| attempts.iter().map(figure).sum::<f64>();
    let left = |total: Option<f64>, figure| {
        total.map_or(Some(f64::INFINITY), |total| Some(total - spent(figure)).filter(|rest| *rest > 0.0))
    };
    options.time = Duration::from_secs_f64(
        left(totals.time.map(|time| time.as_secs_f64()), |attempt| attempt.seconds)?.min(each.time.as_secs_f64()),
    );
    options.max_calls = each
        .max_calls
        .min(left(totals.calls.map(|total| total as f64), |attempt| attempt.worker_calls as f64)? as usize);
    options.max_cost = Some(left(totals.cost, |attempt| attempt.cost)?.min(each.max_cost.unwrap_or(f64::INFINITY)))
        .filter(|cost| cost.is_finite());
    Some(options)
}

/// Where a task is worked on.
struct TaskSite<'a> {
    parent: &'a Workspace,
    checkout: &'a Path,
    /// Where repositories are looked for.
    folders: &'a [&'a Path],
    /// Files that may hold a task's fix: SWE-bench's tasks have theirs, and the results have earlier attempts.
    answers: &'a [PathBuf],
    /// Called with what the task has spent so far, after each call to a worker.
    spent: &'a (dyn Fn(&TaskResult) + Sync),
}

/// Runs one task. `limited` is `usual`, reduced to what is left of the batch's budget. A task that is stopped only by
/// that reduction is unfinished, and is tried again.
fn attempt(
    task: &Task,
    &TaskSite { parent, checkout: place, folders, answers, spent }: &TaskSite<'_>,
    [usual, limited]: [&FixOptions; 2],
    cancel: &Cancel,
    say: &(dyn Fn(&str) + Sync),
) -> TaskResult {
    let began = Instant::now();
    let mut options = limited.clone();
    let latest = parking_lot::Mutex::new(Stats::default());
    options.text = task.issue.replace("\r\n", "\n");
    options.tests = task.tests.clone();
    options.command = if task.command.is_empty() { options.command } else { task.command.clone() };
    let account = |stats: &Stats| TaskResult {
        id: task.id.clone(),
        status: UNFINISHED.into(),
        worker_calls: stats.worker_calls,
        tokens: stats.tokens,
        cost: stats.cost.unwrap_or_default(),
        seconds: began.elapsed().as_secs_f64(),
        ..TaskResult::default()
    };
    let work = || -> Result<Run> {
        say("cloning, and setting up");
        remove_tree(place)
            .and_then(|()| fs::create_dir(place))
            .context(format_args!("cannot make {}", place.display()))?;
        let source = task.check_out(place, folders, cancel)?;
        let mut workspace = Workspace::open(place)?;
        workspace.backend = parent.backend;
        let history = source.iter().flat_map(|source| other_versions::places(source, place));
        workspace.conceal(history.chain(answers.iter().cloned()).collect());
        fix(&workspace, &options, cancel, &|run| {
            let earlier = std::mem::replace(&mut *latest.lock(), run.stats.clone());
            if earlier.worker_calls != run.stats.worker_calls {
                spent(&account(&run.stats));
            }
            // Leave the node out of the phase, since it changes many times a second.
            say(if matches!(run.current_phase(), Phase::TryingEdits(_)) { "trying edits" } else { &run.phase });
        })
    };
    let outcome = work();
    let stats = latest.into_inner();
    let _ = remove_tree(place);
    let mut result = account(&stats);
    let is_cut_short = match outcome.as_ref().ok().and_then(|outcome| outcome.stop) {
        Some(Stop::OutOfTime) => limited.time < usual.time.saturating_sub(Duration::from_millis(1)),
        Some(Stop::OutOfCalls) => limited.max_calls < usual.max_calls,
        Some(Stop::OutOfMoney) => limited.max_cost != usual.max_cost,
        stop => cancel.is_cancelled() && stop != Some(Stop::Fixed),
    };
    match outcome {
        _ if is_cut_short => result.status = UNFINISHED.into(),
        Err(error) => {
            result.status = "error".into();
            result.error = Some(error);
        }
        Ok(run) => {
            result.status = json!(run.status).as_str().unwrap_or_default().into();
            result.patch = run.patch;
            result.mended = run.mended;
            result.remaining = run.remaining.into_iter().map(|red| red.test).collect();
        }
    }
    result
}

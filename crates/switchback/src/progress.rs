//! Progress on standard error: one live line on a terminal, and plain lines anywhere else.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use switchback_workflows::{Phase, Run};

use crate::report::{count, effort, finished};
use crate::terminal::{escape_control, print_stderr};

/// The seconds between progress lines of a search, when there is no terminal.
const EVERY: f64 = 10.0;

pub(crate) struct ProgressDisplay {
    bar: ProgressBar,
    shown: Mutex<Shown>,
}

#[derive(Default)]
struct Shown {
    phase: String,
    at: f64,
    tests: (usize, usize),
    notes: usize,
}

impl ProgressDisplay {
    pub(crate) fn start() -> Self {
        let style = ProgressStyle::with_template("{spinner:.cyan} {elapsed:>3} {wide_msg}")
            .unwrap_or(ProgressStyle::default_spinner());
        let bar = ProgressBar::new_spinner().with_style(style);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(100));
        }
        Self { bar, shown: Mutex::default() }
    }

    pub(crate) fn say(&self, phase: &str) {
        let line = escape_control(phase).replace('\n', " ");
        if self.bar.is_hidden() {
            print_stderr(&format!("[{:5.1} s] {line}\n", self.bar.elapsed().as_secs_f64()))
        } else {
            self.bar.set_message(line)
        }
    }

    pub(crate) fn update(&self, run: &Run) {
        let mut shown = self.shown.lock();
        if self.bar.is_hidden() {
            for note in run.notes[shown.notes..].iter() {
                print_stderr(&format!("note: {}\n", escape_control(note)));
            }
            shown.notes = run.notes.len();
        }
        let tests = (run.mended.len(), run.remaining.len());
        let is_wait = run.stats.steps == 0
            || matches!(
                run.current_phase(),
                Phase::Asking(_) | Phase::Checkpoint(_) | Phase::Judging | Phase::Refactoring(_)
            );
        let is_news = tests != shown.tests || is_wait && run.phase != shown.phase;
        let due = if self.bar.is_hidden() { EVERY } else { 0.05 };
        if run.phase.is_empty() || !is_news && run.stats.seconds < shown.at + due {
            return;
        }
        let standing = match tests {
            _ if run.plan.is_some() => Some(format!("{} of {} built", finished(run), run.checkpoints.len())),
            (0, 0) => None,
            (0, red) => Some(count(red, "red test")),
            (mended, red) => Some(format!("{mended} of {} mended", mended + red)),
        };
        let parts = [standing, (run.stats.steps > 0).then(|| effort(run)), Some(run.phase.clone())];
        self.say(&parts.into_iter().flatten().collect::<Vec<_>>().join(" · "));
        *shown = Shown { phase: run.phase.clone(), at: run.stats.seconds, tests, notes: shown.notes };
    }
}

impl Drop for ProgressDisplay {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

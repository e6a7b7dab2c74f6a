//! The event log of the run that this process is carrying out.

use std::time::Duration;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use switchback_events::{Event, Phase, RedResult};
use switchback_hints::Result;
use switchback_judge::Baseline;
use switchback_runners::Suite;
use switchback_runs::{Run, RunFold};
use switchback_store::{Events, Store, Writer};

/// A callback that is given the run after each event.
pub type ProgressFn<'a> = &'a (dyn Fn(&Run) + Sync);

/// Stores each event, folds it into the run, and reports the progress.
pub struct RunLog<'a> {
    writer: Writer<'a>,
    fold: Mutex<RunFold>,
    progress: ProgressFn<'a>,
}

impl<'a> RunLog<'a> {
    /// Opens the log, continuing after any events that the run already has.
    pub(crate) fn new(store: &Store, writer: Writer<'a>, progress: ProgressFn<'a>) -> Result<Self> {
        let fold = RunFold::read(store, &writer.entry, Events::All)?;
        Ok(Self { writer, fold: Mutex::new(fold), progress })
    }

    /// The run so far. No event can be appended while this is held.
    pub fn run(&self) -> MappedMutexGuard<'_, Run> {
        MutexGuard::map(self.fold.lock(), |fold| &mut fold.run)
    }

    pub fn append(&self, event: Event) -> Result<()> {
        if let Event::Phase { phase } = &event {
            tracing::info!("{phase}");
        }
        let mut fold = self.fold.lock();
        fold.absorb(self.writer.append(&event)?, event);
        (self.progress)(&fold.run);
        Ok(())
    }

    /// Logs what the run is doing now. The text is only for display.
    pub fn phase(&self, text: impl Into<String>) -> Result<()> {
        self.append(Event::Phase { phase: Phase::Other(text.into()) })
    }

    pub fn note(&self, text: String) -> Result<()> {
        self.append(Event::Note { text })
    }

    pub fn baseline(&self, suite: &Suite, baseline: &Baseline) -> Result<()> {
        let Baseline { state, report, targets, .. } = baseline;
        let red =
            targets.iter().filter_map(|test| Some(RedResult::new(test.clone(), report.failure(test)?.headline())));
        let command = suite.runner().spec().argv.clone();
        self.append(Event::Baseline { state: state.id(), command, green: report.green().count(), red: red.collect() })
    }

    /// A commit trailer with the log's current hash, by which `audit --expect` can tell that the log up to here has not
    /// been rewritten.
    pub fn trailer(&self) -> String {
        format!("Switchback-Log: {} {}\n", self.writer.entry.id, self.writer.head())
    }

    /// How long the run has been going, in this process and earlier ones.
    pub(crate) fn elapsed(&self) -> Duration {
        self.writer.elapsed()
    }
}

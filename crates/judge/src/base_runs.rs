//! The runs of the whole suite on a change's base. Each is made at most once, and kept for later verdicts.

use std::time::{Duration, Instant};

use switchback_cancel::Cancel;
use switchback_events::Digest;
use switchback_languages::Language;
use switchback_runners::{Report, ResultCache, Suite, TestPlan};
use switchback_state::State;

use crate::affected::Part;
use crate::error::Result;
use crate::footprints::Footprints;
use crate::parallel::both;
use crate::{JudgeError, TestLayout};

/// What the marked code may take to build, beyond its tests.
const TIME_TO_BUILD: Duration = Duration::from_secs(15);
const PLAIN: &str = "plain";
const MARKED: &str = "marked";
const MARKED_BOTH_WAYS: &str = "marked, in both orders";

pub(crate) struct BaseRuns<'a> {
    suite: &'a Suite,
    state: &'a State,
    plan: &'a TestPlan,
    cancel: &'a Cancel,
    content: Digest,
    cache: ResultCache,
}

impl<'a> BaseRuns<'a> {
    pub(crate) fn new(suite: &'a Suite, state: &'a State, plan: &'a TestPlan, cancel: &'a Cancel) -> Self {
        let cache = suite.results(Digest::of([format!("whole runs {:?}", plan.timeouts.test)]));
        Self { suite, state, plan, cancel, content: state.content(), cache }
    }

    fn key(&self, run: &str) -> Digest {
        Digest::of([&self.content.bytes()[..], run.as_bytes()])
    }

    fn adopt(&self, report: &Report) -> Result<Report> {
        Ok(self.suite.adopt(self.state, self.plan, report, self.cancel)?)
    }

    pub(crate) fn known_report(&self) -> Result<Option<Report>> {
        self.cache.recall(self.key(PLAIN)).map(|report| self.adopt(&report)).transpose()
    }

    pub(crate) fn run(&self) -> Result<Report> {
        self.run_as(self.suite, PLAIN)
    }

    pub(crate) fn run_part(&self, part: &Part) -> Result<Report> {
        let name = format!("{:?} {:?}", part.tests, part.files);
        let known = self.cache.recall(self.key(&name)).map(|report| self.adopt(&report));
        known.unwrap_or_else(|| self.run_as(&self.suite.part(&part.tests, part.files.clone()), &name))
    }

    fn run_as(&self, suite: &Suite, name: &str) -> Result<Report> {
        suite.warm(self.state, self.cancel)?;
        let report = suite.run(self.state, self.plan, self.cancel)?;
        if report.cancelled {
            return Err(JudgeError::Cancelled);
        } else if report.trouble.is_none() && report.green().next().is_some() {
            self.cache.remember(self.key(name), &report);
        }
        Ok(report)
    }

    pub(crate) fn can_record(&self) -> bool {
        self.suite.runner().traced_language().is_some() && self.suite.runner().can_select_files()
    }

    /// The footprints, if an earlier verdict has tried to record them. The inner `None` means that it could not.
    pub(crate) fn known_footprints(&self) -> Result<Option<Option<Footprints>>> {
        self.recall(MARKED)
    }

    fn recall(&self, name: &str) -> Result<Option<Option<Footprints>>> {
        let mut known: Option<Option<Footprints>> = self.cache.recall(self.key(name));
        if let Some(Some(footprints)) = &mut known {
            footprints.report = self.adopt(&footprints.report)?;
        }
        Ok(known)
    }

    /// Marks cost a build, which a project with a single test file and little code does not win back.
    pub(crate) fn is_worth_recording(&self, test_layout: &TestLayout) -> bool {
        let language = self.suite.runner().traced_language();
        let sources: Vec<_> = self.state.files().filter(|path| Language::of(path) == language).collect();
        let test_files = sources.iter().filter(|path| test_layout.is_test_file(path));
        self.can_record() && (sources.len() >= 10 || test_files.count() > 1)
    }

    /// Records the footprints, unless the marks make the suite several times slower than a plain run. That has `started`
    /// already, and `has_ended` tells when it is over.
    pub(crate) fn record_beside(
        &self,
        has_ended: &(dyn Fn() -> bool + Sync),
        started: Instant,
    ) -> Result<Option<Footprints>> {
        let patience = &self.cancel.child();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                patience.wait_until(has_ended);
                patience.sleep(started.elapsed() * 3 + TIME_TO_BUILD);
                patience.cancel();
            });
            let footprints = self.record(patience);
            patience.cancel();
            footprints
        })
    }

    /// If `patience` ends first, it is remembered that there are no footprints.
    fn record(&self, patience: &Cancel) -> Result<Option<Footprints>> {
        self.remember(MARKED, self.trace(false, patience)?)
    }

    /// Footprints that also show what tests share through caches, so that a test which is left out cannot have failed.
    pub(crate) fn exact_footprints(&self) -> Result<Option<Footprints>> {
        let forwards = || self.known_footprints()?.map_or_else(|| self.record(self.cancel), Ok);
        if !self.suite.runner().traces_in_one_process() {
            return forwards();
        } else if let Some(known) = self.recall(MARKED_BOTH_WAYS)? {
            return Ok(known);
        }
        let (forwards, backwards) = both(forwards, || self.trace(true, self.cancel))?;
        let exact = forwards.zip(backwards).map(|(mut forwards, backwards)| {
            forwards.find_shared(&backwards);
            forwards
        });
        self.remember(MARKED_BOTH_WAYS, exact)
    }

    fn trace(&self, reorder: bool, cancel: &Cancel) -> Result<Option<Footprints>> {
        let plan = TestPlan { reorder, as_typed: false, ..self.plan.clone() };
        Footprints::record(self.suite, self.state, &plan, cancel)
    }

    fn remember(&self, name: &str, footprints: Option<Footprints>) -> Result<Option<Footprints>> {
        if self.cancel.is_cancelled() {
            return Err(JudgeError::Cancelled);
        }
        self.cache.remember(self.key(name), &footprints);
        Ok(footprints)
    }
}

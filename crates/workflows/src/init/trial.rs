//! Runs the ways in which a suite might be set up, and keeps the one under which most tests pass.

use std::sync::Arc;
use std::time::Duration;

use switchback_cancel::Cancel;
use switchback_events::RepoPath;
use switchback_hints::{Error, Result};
use switchback_judge::Goal;
use switchback_runners::{Progress, Spec, Suite, TestPlan, shortcuts};
use switchback_settings::{Config, FILE};
use switchback_state::State;

use super::candidates::Candidates;
use super::{TriedSuite, file};
use crate::Workspace;
use crate::doctor::{cannot_load, tests_ignore_sources};

/// How long a suite runs before what it has shown is taken as a sample.
const SAMPLE: Duration = Duration::from_secs(60);

pub(super) struct Trial<'a> {
    pub(super) state: &'a State,
    pub(super) workspace: &'a Workspace,
    /// The folder of `switchback.toml`.
    pub(super) top: &'a RepoPath,
    pub(super) cancel: &'a Cancel,
    pub(super) progress: &'a (dyn Fn(&str) + Sync),
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Plain,
    /// Without the files that git ignores, as CI starts.
    Fresh,
    /// It may skip a build, so its tests must be seen to run the source.
    Shortcut,
}

impl TriedSuite {
    fn is_green(&self) -> bool {
        self.works() && self.red == 0
    }

    fn is_better_than(&self, other: &Self) -> bool {
        let score = |suite: &Self| (suite.works(), suite.green, suite.red > 0);
        // How far a sample gets says nothing about the settings.
        if self.sampled && other.sampled { self.works() && self.red < other.red } else { score(self) > score(other) }
    }
}

impl Trial<'_> {
    pub(super) fn best(&self, Candidates { first, others, build, services, has_shortcuts }: Candidates) -> TriedSuite {
        if first.error.is_some() {
            return first;
        }
        let mut best = self.attempt(&first, Kind::Plain);
        // Tests often skip themselves without a server, so one that CI starts is tried even if all is green.
        if !services.tables.is_empty() && (services.are_in_ci || !best.is_green()) {
            let served = self.attempt(&TriedSuite { services: services.tables, ..best.clone() }, Kind::Plain);
            let message = |error: &Option<Error>| error.as_ref().map(|error| error.message.clone());
            // If neither works, a new kind of trouble may say what to install.
            let is_telling =
                best.trouble.is_some() || best.error.is_some() && message(&served.trouble) != message(&best.error);
            if served.is_better_than(&best) || is_telling && served.error.is_none() {
                best = served;
            }
        }
        if !build.is_empty() {
            let unbuilt = if best.is_green() { self.attempt(&best, Kind::Fresh) } else { best.clone() };
            if !unbuilt.is_green() {
                let built = self.attempt(&TriedSuite { build, ..best.clone() }, Kind::Plain);
                best = if built.is_better_than(&unbuilt) && !best.is_better_than(&built) { built } else { best };
            }
        }
        for other in others {
            if !best.is_green() {
                let settings = TriedSuite { command: other.command, source: other.source, ..best.clone() };
                let tried = self.attempt(&settings, Kind::Plain);
                best = if tried.is_better_than(&best) { tried } else { best };
            }
        }
        if has_shortcuts { self.shortened(best) } else { best }
    }

    /// A shortcut wins if it passes at least as many tests, is not red where the usual command is green, and either
    /// finds more tests or is 30% faster.
    fn shortened(&self, usual: TriedSuite) -> TriedSuite {
        let is_better = |shortcut: &TriedSuite| {
            shortcut.works()
                && shortcut.green >= usual.green.max(1)
                && (shortcut.red == 0 || usual.red > 0)
                && (shortcut.green + shortcut.red > usual.green + usual.red || shortcut.seconds < usual.seconds * 0.7)
        };
        let spec = Spec {
            argv: usual.command.clone(),
            dir: self.top.join(&usual.dir).as_std_path().into(),
            ..Spec::default()
        };
        let attempt = |command| self.attempt(&TriedSuite { command, ..usual.clone() }, Kind::Shortcut);
        let shortcut = shortcuts(self.state, &spec).into_iter().map(attempt).find(is_better);
        shortcut.unwrap_or(usual)
    }

    /// Runs the suite with the settings of `suite`, and returns them with the results.
    fn attempt(&self, suite: &TriedSuite, kind: Kind) -> TriedSuite {
        let TriedSuite { dir, command, env, build, services, source, .. } = suite.clone();
        let mut tried = TriedSuite { dir, command, env, build, services, source, ..TriedSuite::default() };
        let services = Some(tried.services()).filter(|names| !names.is_empty());
        let with = services.map_or(String::new(), |names| format!(", with {}", switchback_text::list(names)));
        let what = format!("running `{}` in {}{with}", tried.command.join(" "), tried.dir);
        let counts = Arc::<Progress>::default();
        let progress = self.progress;
        let outcome = self.cancel.unless_cancelled(()).map_err(Error::from).and_then(|()| {
            progress(&what);
            counts.while_showing(&|count| progress(&format!("{what}{count}")), || self.run(&mut tried, kind, &counts))
        });
        TriedSuite { error: outcome.err(), ..tried }
    }

    fn run(&self, tried: &mut TriedSuite, kind: Kind, counts: &Arc<Progress>) -> Result<()> {
        let Self { state, workspace, cancel, .. } = *self;
        // The trial reads the very text that would be written.
        let settings = (file::text(std::slice::from_ref(tried)).into_bytes(), 0o644);
        let config = Config::of(workspace, &state.with([(self.top.join(FILE), Some(settings))].into()))?;
        let specs = config.specs(&workspace.paths, &[])?;
        let suite = Suite::to_focus(state.clone(), specs, config.sandbox(workspace.backend), cancel)?.counting(counts);
        let plan = TestPlan { without_ignored: kind == Kind::Fresh, ..Goal::default().first_run() };
        suite.warm(state, cancel)?;
        let report = suite.run(state, &plan, &cancel.after(SAMPLE))?;
        tried.green = report.green().count();
        tried.red = report.failures().count();
        tried.seconds = report.elapsed.as_secs_f64();
        tried.sampled = report.cancelled;
        tried.blocked = report.failures().take(20).find_map(|(_, failure)| suite.blame(failure)).map(Error::from);
        if tried.green == 0 {
            cancel.unless_cancelled(())?;
        }
        match cannot_load(&suite, &report) {
            Some(error) if tried.red == 0 && tried.services.is_empty() => return Err(error),
            trouble => tried.trouble = trouble,
        }
        let is_checked = kind == Kind::Shortcut && tried.works();
        if is_checked && (tried.sampled || tests_ignore_sources(&suite, &plan, &report, &config, cancel)?) {
            return Err(Error::new("it was not seen to run the source"));
        }
        Ok(())
    }
}

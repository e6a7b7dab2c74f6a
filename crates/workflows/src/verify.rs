use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use switchback_architecture::ArchitectureRules;
use switchback_cancel::Cancel;
use switchback_environment::hidden_input;
use switchback_events::{Evidence, Finding, RepoPath, RepoPathBuf, Severity, TestId, Unchecked};
use switchback_hints::{Error, Result};
use switchback_judge::{
    Consultant, GATES, JudgeCache, JudgeError, Judgement, Patch, ReviewRequest, Rules, TestLayout, UNOWNED, Waiver,
    WithoutChange,
};
use switchback_perception::CodeIndex;
use switchback_runners::{Report, Spec, Suite};
use switchback_runs::WorkerOptions;
use switchback_sandbox::Sandbox;
use switchback_session::workers;
use switchback_settings::Config;
use switchback_state::{Base, Patched, Revision, State, UnrepresentableChange, patch};
use switchback_text as text;
use switchback_workers::{CallOptions, TaskRequest, Worker};
use switchback_workspace::caveats;

use crate::{Measures, Workspace};

/// The options of `switchback verify`. Start from the default, and set fields.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct VerifyOptions {
    /// Judge the work tree against its merge base with this revision, which defaults to the main branch.
    pub base: Option<String>,
    /// Judge this patch against the work tree, instead.
    pub patch: Option<Vec<u8>>,
    /// The test command. Empty to take it from the base's `switchback.toml`, or detect it.
    pub command: Vec<String>,
    /// Tests that must be green with the change.
    pub tests: Vec<String>,
    /// Run no tests, and use only the gates that read the code.
    pub static_only: bool,
    /// Leave out the tests that the change cannot reach.
    pub affected: bool,
    /// The ids of findings that a person has cleared, each with the reason.
    pub waivers: Vec<(String, String)>,
    /// The task that the change is for. If a model or a worker command is given, the change is checked against the
    /// task.
    pub text: String,
    pub worker_command: Option<String>,
    /// The model, as `PROVIDER/NAME`.
    pub model: Option<String>,
    pub base_url: Option<String>,
    pub effort: Option<String>,
    /// The timeout for one worker call. The default is two minutes.
    pub worker_timeout: Option<Duration>,
    /// Whether to fill in [`Verification::pinning_tests`], which takes more runs of the suite.
    pub write_tests: bool,
}

/// The result of judging a change. It serialises to the JSON that `--json` prints.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// The verdict, or `None` if nothing has changed.
    pub verdict: Option<Verdict>,
    /// The commit that the work tree was compared with.
    pub base: Option<String>,
    pub files: Vec<String>,
    /// The findings, worst first.
    pub findings: Vec<Finding>,
    pub waived: Vec<Finding>,
    #[serde(flatten)]
    pub evidence: Evidence,
    /// The lines of the diff of the files whose coverage was measured. An added line has whether a test ran it.
    #[serde(skip)]
    pub covered_diff: Vec<(Option<bool>, String)>,
    /// A patch with tests that pin the changes of behaviour that none does yet, if it was asked for and any could be
    /// written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pinning_tests: Option<String>,
    /// What the judge established, one sentence each. `unchecked` is what it did not.
    pub checked: Vec<String>,
    pub unchecked: Vec<String>,
    /// `unchecked`, with the gates that give the same reason joined on one line.
    #[serde(skip)]
    pub unchecked_by_reason: Vec<String>,
    /// The tests that are green with the change, and red or unable to start without it.
    pub mended: Vec<String>,
    pub added_tests: Vec<AddedTest>,
    /// The tests that are red both with and without the change.
    pub already_red: Vec<String>,
    /// How many tests [`VerifyOptions::affected`] has left out.
    pub tests_left_out: usize,
    /// The tests that were seen to be flaky, in this run or an earlier one.
    pub flaky: Vec<String>,
    /// What is worth seeing but has no effect on the verdict, one line each.
    pub notes: Vec<String>,
    /// The `notes` that gates have made, with their evidence.
    pub noted: Vec<Finding>,
    /// The code's metrics. Only [`crate::check`] sets them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub measures: Option<Measures>,
    pub seconds: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verdict {
    Accepted,
    Rejected,
    /// A person has to decide.
    Review,
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct AddedTest {
    pub test: String,
    /// Whether the test fails without the change. If it does not, it says nothing about the change.
    pub fails_without_change: bool,
    /// Whether the test cannot run without the change, because something that it names is missing. That does not count
    /// as failing.
    pub needs_new_name: bool,
}

/// Which gate owns which class of failure.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct GateMap {
    pub gates: Vec<GateEntry>,
    /// The classes that no gate owns.
    pub unowned: Vec<String>,
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct GateEntry {
    pub name: String,
    pub owns: String,
    pub remedy: String,
    pub runs_tests: bool,
}

pub fn gates() -> GateMap {
    let entry = |gate: &switchback_judge::Gate| GateEntry {
        name: gate.name.into(),
        owns: gate.owns.into(),
        remedy: gate.remedy.into(),
        runs_tests: gate.runs_tests(),
    };
    GateMap {
        gates: GATES.iter().map(entry).collect(),
        unowned: UNOWNED.iter().map(|class| class.to_string()).collect(),
    }
}

/// Judges a change, whoever made it. `progress` is called with each step.
pub fn verify(
    workspace: &Workspace,
    options: &VerifyOptions,
    cancel: &Cancel,
    progress: &dyn Fn(&str),
) -> Result<Verification> {
    let began = Instant::now();
    let sides = Sides::read(workspace, options, cancel)?;
    if sides.files.is_empty() && options.tests.is_empty() {
        return Ok(Verification { base: sides.commit, ..Verification::default() });
    }
    let outcome = sides.judge(workspace, options, &JudgeCache::default(), cancel, progress)?;
    Ok(Verification { seconds: began.elapsed().as_secs_f64(), ..outcome })
}

/// The states before and after a change, with the settings of its base.
pub(crate) struct Sides {
    pub(crate) before: State,
    pub(crate) after: State,
    commit: Option<String>,
    /// The paths that differ. `opaque` lists those among them that neither state can represent.
    files: Vec<RepoPathBuf>,
    opaque: Vec<UnrepresentableChange>,
    config: Config,
    rules: Rules,
    pub(crate) test_layout: TestLayout,
    specs: Vec<Spec>,
    /// The suites that the change cannot reach, a sentence each.
    left_out: Vec<String>,
    consultant: Option<WorkerConsultant>,
}

impl Sides {
    pub(crate) fn read(workspace: &Workspace, options: &VerifyOptions, cancel: &Cancel) -> Result<Self> {
        let project = &workspace.paths;
        let usual = WorkerOptions::default();
        let named = WorkerOptions {
            worker_command: options.worker_command.clone(),
            model: options.model.clone(),
            base_url: options.base_url.clone(),
            effort: options.effort.clone(),
            worker_timeout: options.worker_timeout.unwrap_or(usual.worker_timeout),
            ..usual
        };
        let mut asked = workers::metered(project, &named)?;
        let consultant = asked.pop().filter(|_| !options.text.is_empty()).map(WorkerConsultant);
        Ok(Self { consultant, ..Self::of(workspace, &workspace.pin(cancel)?, options)? })
    }

    /// The sides of a change to a base that is already pinned.
    pub(crate) fn of(workspace: &Workspace, base: &Arc<Base>, options: &VerifyOptions) -> Result<Self> {
        let (config, before, after, commit, opaque) = match &options.patch {
            Some(patch) => {
                let Patched { before, after, opaque } = Patched::read(base, patch)?;
                (Config::read(workspace)?, before, after, None, opaque)
            }
            None => {
                let Revision { commit, state, work, opaque } = Revision::read(base, options.base.as_deref())?;
                (Config::of(workspace, &state)?, state, work, Some(commit), opaque)
            }
        };
        let unheld = opaque.iter().map(|opaque| opaque.path.as_path());
        let files: Vec<_> = before.differences(&after).into_iter().chain(unheld).map(RepoPath::to_owned).collect();
        if files.is_empty() && options.patch.is_some() {
            return Err(Error::new("the patch changes nothing").hint("check the command that wrote it"));
        }
        let (specs, left_out) = config.specs_for_change(&after, &options.command, &files)?;
        let rules = waived(config.rules(), &options.waivers);
        let test_layout = config.test_layout(&before, &specs, &Report::default())?;
        Ok(Self { before, after, commit, files, opaque, config, rules, test_layout, specs, left_out, consultant: None })
    }

    /// Makes several changes of one base run the same suites: all that any of them can reach.
    pub(crate) fn share_suites(all: Vec<&mut Self>, command: &[String]) -> Result<()> {
        let files: Vec<_> = all.iter().flat_map(|sides| sides.files.clone()).collect();
        let Some(first) = all.first() else { return Ok(()) };
        let (specs, left_out) = first.config.specs_for_change(&first.after, command, &files)?;
        for sides in all {
            sides.specs.clone_from(&specs);
            sides.left_out.clone_from(&left_out);
        }
        Ok(())
    }

    pub(crate) fn architecture_rules(&self) -> ArchitectureRules<'_> {
        self.rules.of_architecture(&self.test_layout)
    }

    pub(crate) fn suite(&self, workspace: &Workspace, cancel: &Cancel) -> Result<Suite> {
        let settings = self.config.sandbox(workspace.backend);
        Ok(Suite::for_change([&self.before, &self.after], self.specs.clone(), settings, cancel)?)
    }

    pub(crate) fn judge(
        &self,
        workspace: &Workspace,
        options: &VerifyOptions,
        records: &JudgeCache,
        cancel: &Cancel,
        progress: &dyn Fn(&str),
    ) -> Result<Verification> {
        let mut outcome = self.blank_outcome()?;
        if !options.static_only {
            progress("building");
            return self.judge_with(&self.suite(workspace, cancel)?, workspace, options, records, cancel, progress);
        }
        let base = self.before.base();
        let mut settings = self.config.sandbox(workspace.backend);
        settings.build_dirs.extend(std::env::var_os("CARGO_TARGET_DIR").map(Into::into));
        let sandbox = (!self.rules.plugins.is_empty()).then(|| Sandbox::new(base.clone(), settings)).transpose()?;
        outcome.notes.extend(sandbox.iter().flat_map(|sandbox| caveats(base, sandbox)));
        let judgement = switchback_judge::inspect(&self.patch(options, records), sandbox.as_ref(), cancel)?;
        Ok(outcome.with(judgement, &options.waivers))
    }

    /// Runs every gate, with the tests of `suite`.
    pub(crate) fn judge_with(
        &self,
        suite: &Suite,
        workspace: &Workspace,
        options: &VerifyOptions,
        records: &JudgeCache,
        cancel: &Cancel,
        progress: &dyn Fn(&str),
    ) -> Result<Verification> {
        let mut outcome = self.blank_outcome()?;
        outcome.notes.extend(caveats(self.before.base(), suite.sandbox()));
        let command = suite.runner().spec().argv.join(" ");
        progress(&format!("running `{command}` on the base and on the change, then repeating the tests that differ"));
        let goal = self.config.goal(&options.tests);
        let judgement = switchback_judge::verify(&self.patch(options, records), suite, &goal, cancel)?;
        outcome.flaky = workspace.remember_flaky(&judgement.tests.flaky)?;
        if let Some(test) = judgement.tests.flaky.first() {
            progress("looking for what a flaky test depends on");
            outcome.notes.push(hidden_input(suite, &CodeIndex::new(cancel), &self.after, test, cancel)?);
        }
        outcome.covered_diff = self.covered_diff(&judgement.evidence);
        Ok(outcome.with(judgement, &options.waivers))
    }

    /// What can be said before any gate has run.
    fn blank_outcome(&self) -> Result<Verification> {
        let mut outcome = Verification {
            base: self.commit.clone(),
            files: self.files.iter().map(ToString::to_string).collect(),
            ..Verification::default()
        };
        let matching = self.architecture_rules().check_patterns(&[&self.before, &self.after]);
        // A change that fixes a bad pattern in the settings must be able to pass, so report the error only as a note.
        if self.files.iter().any(|path| path.ends_with("switchback.toml")) {
            let note = "settings are read from the base, so the change to switchback.toml has no effect on this verdict; \
                        `switchback check --all` tries the new `[architecture]`";
            outcome.notes.extend([note.into()].into_iter().chain(matching.err().map(|error| error.to_string())));
        } else {
            matching?;
        }
        Ok(outcome)
    }

    fn patch<'a>(&'a self, options: &'a VerifyOptions, cache: &'a JudgeCache) -> Patch<'a> {
        let Self { before, after, opaque, config, rules, specs, left_out, .. } = self;
        let intent = self.consultant.as_ref().map(|consultant| (options.text.as_str(), consultant as &dyn Consultant));
        let protected = &config.test.protected;
        Patch {
            before,
            after,
            opaque,
            specs,
            left_out,
            protected,
            rules,
            cache,
            intent,
            wants_tests: options.write_tests,
            only_affected: options.affected,
        }
    }

    fn covered_diff(&self, evidence: &Evidence) -> Vec<(Option<bool>, String)> {
        let mut files = self.before.changes_to(&self.after);
        files.retain(|file| {
            evidence.tested.iter().chain(&evidence.untested).any(|range| range.path == file.path.as_str())
        });
        let patch = patch::text(&files);
        let lines = evidence.annotate(&patch).into_iter();
        // A secret can span lines, so it has to be looked for in the whole text. Such a diff is not shown at all.
        let has_secret = switchback_secrets::withhold(&patch) != patch;
        lines.filter(|_| !has_secret).map(|(is_tested, line)| (is_tested, line.to_owned())).collect()
    }
}

pub(crate) fn waived(mut rules: Rules, waivers: &[(String, String)]) -> Rules {
    let waiver = |(id, reason): &(String, String)| Waiver {
        id: Some(id.clone()),
        gate: None,
        path: None,
        reason: reason.clone(),
    };
    rules.waivers.extend(waivers.iter().map(waiver));
    rules
}

impl Verification {
    pub(crate) fn with(mut self, judgement: Judgement, waivers: &[(String, String)]) -> Self {
        let is_used = |id: &&String| judgement.findings.iter().any(|finding| finding.id.eq_ignore_ascii_case(id));
        let unused: Vec<_> = waivers.iter().map(|(id, _)| id).filter(|id| !is_used(id)).collect();
        if !unused.is_empty() {
            self.notes.push(format!("no finding has the id {}", text::list_truncated(unused)));
        }
        let verdict = Some(match judgement.worst().map(|finding| finding.severity) {
            None => Verdict::Accepted,
            Some(Severity::Review) => Verdict::Review,
            Some(_) => Verdict::Rejected,
        });
        self.tests_left_out = judgement.tests_left_out;
        self.notes.extend(judgement.why_all_ran.iter().map(|why| format!("no test was left out, since {why}")));
        let Judgement { findings, notes: noted, checked, unchecked, tests, evidence, pinning_tests, .. } = judgement;
        self.notes.splice(..0, noted.iter().map(Finding::summary_with_evidence));
        let (waived, findings) = findings.into_iter().partition(|finding| finding.waived.is_some());
        let names = |tests: &[TestId]| tests.iter().map(ToString::to_string).collect();
        let added_tests = tests
            .added
            .iter()
            .map(|(id, without)| AddedTest {
                test: id.to_string(),
                fails_without_change: *without == WithoutChange::Fails,
                needs_new_name: *without == WithoutChange::LacksName,
            })
            .collect();
        Self {
            verdict,
            findings,
            waived,
            noted,
            evidence,
            pinning_tests: (!pinning_tests.is_empty()).then(|| patch::text(&pinning_tests)),
            checked,
            unchecked: unchecked.iter().map(ToString::to_string).collect(),
            unchecked_by_reason: Unchecked::by_reason(&unchecked),
            mended: names(&tests.mended),
            added_tests,
            already_red: names(&tests.already_red),
            ..self
        }
    }
}

struct WorkerConsultant(Box<dyn Worker>);

impl Consultant for WorkerConsultant {
    fn ask(&self, question: &ReviewRequest<'_>, cancel: &Cancel) -> Result<String, JudgeError> {
        let ReviewRequest { task, language, path, source, intent, instructions } = *question;
        self.0
            .consult(
                &TaskRequest { task, language, path, source, intent, context: instructions, ..TaskRequest::default() },
                &CallOptions::single(cancel),
            )
            .reply
            .into_text()
            .map_err(|error| JudgeError::NoReview(Error::from(error).into()))
    }
}

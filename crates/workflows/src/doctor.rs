use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use switchback_cancel::Cancel;
use switchback_error::Context;
use switchback_events::{Edit, RepoPath, TestId};
use switchback_hints::{Error, Result};
use switchback_judge::JudgeError;
use switchback_runners::{Report, RunnerError, Suite, TestPlan, TimeLimit, Timeouts};
use switchback_sandbox::{Command, Exit, Sandbox, SandboxSettings};
use switchback_settings::Config;
use switchback_state::{Base, State};
use switchback_text as text;

use crate::{Backend, Workspace};

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The back end that a run would use.
    pub backend: Backend,
    pub checks: Vec<Check>,
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Check {
    pub name: String,
    pub status: Health,
    pub detail: String,
    pub remedy: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Health {
    Ok,
    /// Switchback works, but with less protection or less information.
    Warning,
    /// Switchback cannot reach a verdict on this project, or its verdicts could not be trusted.
    Failed,
}

/// Checks the whole set-up by running it. A non-empty `command` overrides the configured or detected test command.
pub fn doctor(
    workspace: &Workspace,
    command: &[String],
    cancel: &Cancel,
    progress: &dyn Fn(&Check),
) -> Result<Diagnosis> {
    let config = Config::read(workspace)?;
    let base = workspace.pin(cancel)?;
    let mut doctor = Doctor { checks: Vec::new(), progress, cancel };
    doctor.ok("system", system());
    let shared = if base.shared.is_empty() {
        "nothing".into()
    } else {
        text::list_truncated(base.shared.iter().map(|path| path.display()))
    };
    doctor.ok(
        "work-tree",
        format!("{} pinned; {shared} shared with the live tree", text::count(base.files().count(), "file")),
    );

    let sandbox = Sandbox::new(base.clone(), config.sandbox(workspace.backend))?;
    let settings = sandbox.settings().clone();
    match &settings.refusal {
        Some(refusal) => doctor.add(
            "overlay",
            Health::Warning,
            format!("refused: {refusal}"),
            sandbox.lacks().first().map(|lack| lack.remedy.into()),
        ),
        None if settings.backend == Backend::Overlay => {
            doctor.ok("overlay", "namespaces and overlay mounts work".into())
        }
        None => {}
    }
    for lack in sandbox.lacks().into_iter().filter(|lack| lack.name != "network") {
        doctor.add(lack.name, Health::Warning, lack.loss.into(), Some(lack.remedy.into()));
    }
    doctor.attempt("containment", |doctor| doctor.containment(&base, &sandbox));
    doctor.attempt("network", |doctor| doctor.network(&sandbox));
    drop(sandbox);

    let is_untrusted = config.has_untrusted_command && command.is_empty();
    let spec = config.specs(&workspace.paths, command)?;
    let limit = config.test.timeout.map_or(TimeLimit::seconds(30, 60), TimeLimit::from);
    let plan = TestPlan::whole(Timeouts::new(limit, TimeLimit::seconds(2, 5), TimeLimit::seconds(60, 120)));
    let suite = Suite::new(base.clone(), spec.clone(), settings.clone(), cancel);
    // A folder without a suite can still use `exec`.
    let health = if matches!(suite, Err(RunnerError::NoCommand { .. })) { Health::Warning } else { Health::Failed };
    let inside = suite.map_err(Error::from).and_then(|suite| {
        let report = suite.run(suite.base(), &plan, cancel)?;
        cannot_load(&suite, &report).map_or(Ok((suite, report)), Err)
    });
    match inside {
        Ok((suite, inside)) => {
            let command = suite.runner().spec().argv.join(" ");
            let counts = format!("{} green and {} red", inside.green().count(), inside.failures().count());
            let detail = format!("`{command}`: {counts}, in {:.1} s", inside.elapsed.as_secs_f64());
            match inside.failures().find(|(id, _)| inside.tests[*id].group) {
                Some((id, failure)) => {
                    let detail = format!("{detail}; {id} does not load: {}", failure.headline());
                    doctor.add("suite", Health::Warning, detail, None);
                }
                None => doctor.ok("suite", detail),
            }
            if suite.has_services() {
                let names = text::list(settings.services.iter().map(|service| &service.name));
                doctor.ok("services", format!("{names} started, and lasted through the tests"));
            }
            doctor.attempt("rollback", |doctor| doctor.rollback(&suite, &plan, &inside, &config));
            let blame = |id: &TestId| suite.blame(inside.failure(id)?)?.hint;
            let hints: Vec<_> = inside.tests.keys().map(|id| (id.clone(), blame(id))).collect();
            drop(suite);
            doctor.attempt("same-results", |doctor| {
                // Outside the sandbox, a service would take the place of the machine's own server.
                if !settings.services.is_empty() {
                    return Ok(());
                } else if is_untrusted {
                    let detail = "not tried: it would run a command of switchback.toml outside the sandbox";
                    doctor.add(
                        "same-results",
                        Health::Warning,
                        detail.into(),
                        Some("read the file, and run `switchback trust`".into()),
                    );
                    return Ok(());
                }
                let open = Suite::new(
                    base,
                    spec,
                    SandboxSettings { backend: Backend::Portable, open: true, ..settings },
                    cancel,
                )?;
                doctor.compare(&inside, &open.run(open.base(), &plan, cancel)?, &hints);
                Ok(())
            });
        }
        Err(error) => doctor.add("suite", health, error.to_string(), error.hint),
    }
    if cancel.is_cancelled() {
        return Err(Error::new("interrupted").hint("run `switchback doctor` again"));
    }
    Ok(Diagnosis { backend: settings.backend, checks: doctor.checks })
}

struct Doctor<'a> {
    checks: Vec<Check>,
    progress: &'a dyn Fn(&Check),
    cancel: &'a Cancel,
}

impl Doctor<'_> {
    /// Checks containment: a trial command tries to write a file and change its mode and time, both inside its view and
    /// outside.
    fn containment(&mut self, base: &Arc<Base>, sandbox: &Sandbox) -> Result<()> {
        const SCRIPT: &str = r#"spoil() { echo x >>"$1"; chmod 700 "$1" && touch -t 200101010000 "$1"; }
            spoil .switchback-probe || exit; (spoil "$0"; touch "$0") || :"#;
        let outside = tempfile::NamedTempFile::new_in(&base.cache_dir).context("cannot write a trial file")?;
        let look = || outside.as_file().metadata().context("cannot read a trial file");
        let before = look()?;
        let mut view = sandbox.view(&State::of(base.clone()), None)?;
        let mut command = Command::new(["sh", "-c", SCRIPT], view.root());
        command.argv.push(outside.path().into());
        let output = view.run(&command, Duration::from_secs(30), self.cancel)?;
        if output.exit != Exit::Code(0) {
            return Err(Error::new(format!("a trial command {}", output.exit)).cause(output.text));
        }
        let after = look()?;
        if after.len() != before.len() {
            self.add("containment", Health::Warning, "a trial command wrote outside its view".into(), None);
        } else if after.permissions() != before.permissions() || after.modified().ok() != before.modified().ok() {
            let detail = "a trial command changed a mode or a time outside its view";
            self.add("containment", Health::Warning, detail.into(), None);
        } else {
            self.ok("containment", "a trial command could change files inside its view, and not outside".into());
        }
        Ok(())
    }

    /// Checks network isolation: a trial command tries to reach its own server, and listeners that were started outside
    /// its view.
    fn network(&mut self, sandbox: &Sandbox) -> Result<()> {
        let open = sandbox.open_protocols(self.cancel)?;
        if open.is_empty() {
            self.ok("network", "a trial command reached its own server, and no listener outside its view".into());
            return Ok(());
        }
        let lack = sandbox.lacks().into_iter().find(|lack| lack.name == "network");
        let mut detail = format!("a trial command reached a listener outside its view, by {}", open.join(" and "));
        detail.extend(lack.as_ref().map(|lack| format!("; {}", lack.loss)));
        self.add("network", Health::Warning, detail, lack.map(|lack| lack.remedy.into()));
        Ok(())
    }

    /// Checks rollback: breaks the source, which the tests must notice, and then restores it, after which their results
    /// must be the same as before.
    fn rollback(&mut self, suite: &Suite, plan: &TestPlan, before: &Report, config: &Config) -> Result<()> {
        let tests_ignore_sources = tests_ignore_sources(suite, plan, before, config, self.cancel)?;
        let after = suite.run(suite.base(), plan, self.cancel)?;
        let changed = differences(before, &after);
        if tests_ignore_sources {
            let remedy = "install the project as editable (`pip install -e .`), so that the tests import this source";
            self.add(
                "rollback",
                Health::Failed,
                "the tests do not notice when the source is ruined".into(),
                Some(remedy.into()),
            );
        } else if !changed.is_empty() {
            self.add(
                "rollback",
                Health::Warning,
                format!("after a rollback, {} ended differently", text::list_truncated(changed)),
                Some("look for flaky tests".into()),
            );
        } else {
            let [first, back] = [before, &after].map(|report| report.elapsed.as_secs_f64());
            self.ok("rollback", format!("the tests follow the source there and back; {first:.1} s on the warm build cache, {back:.1} s after a rollback"));
        }
        Ok(())
    }

    fn compare(&mut self, inside: &Report, outside: &Report, hints: &[(TestId, Option<String>)]) {
        let differing = differences(inside, outside);
        if differing.is_empty() {
            return self.ok("same-results", "each test ends the same way outside the sandbox, in a copy".into());
        }
        let hint = hints.iter().filter(|(id, _)| differing.contains(&id)).find_map(|(_, hint)| hint.clone());
        let detail = format!("{} ended differently outside the sandbox", text::list_truncated(differing));
        self.add(
            "same-results",
            Health::Failed,
            detail,
            hint.or(Some("see why with `switchback exec -- COMMAND`".into())),
        );
    }

    fn attempt(&mut self, name: &str, check: impl FnOnce(&mut Self) -> Result<()>) {
        if let Err(error) = check(self) {
            self.add(name, Health::Failed, error.to_string(), error.hint);
        }
    }

    fn ok(&mut self, name: &str, detail: String) {
        self.add(name, Health::Ok, detail, None);
    }

    fn add(&mut self, name: &str, status: Health, detail: String, remedy: Option<String>) {
        let check = Check { name: name.into(), status, detail, remedy };
        if !self.cancel.is_cancelled() {
            (self.progress)(&check);
        }
        self.checks.push(check);
    }
}

/// This program's version and the system's, for a bug report.
fn system() -> String {
    let uname = rustix::system::uname();
    let [name, release, machine] =
        [uname.sysname(), uname.release(), uname.machine()].map(|part| part.to_string_lossy());
    let details = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
    let edition = details.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="));
    let edition = edition.map_or(String::new(), |name| format!(", {}", name.trim_matches('"')));
    let user = if rustix::process::geteuid().is_root() { "root" } else { "an ordinary user" };
    format!("switchback {} on {name} {release} {machine}{edition}, as {user}", env!("CARGO_PKG_VERSION"))
}

/// Why a run of the whole suite has got to no test at all, with the runner's own error. `None` if it has, or was cut short.
pub(crate) fn cannot_load(suite: &Suite, report: &Report) -> Option<Error> {
    const HINT: &str =
        "mend that; a variable goes under `env` in switchback.toml, and a server is a `[[service]]` there";
    let command = suite.runner().spec().argv.join(" ");
    let mut failures: Vec<_> = report.failures().collect();
    failures.sort_by_key(|(id, _)| report.tests[*id].order);
    // Several tests that all fail in the same words have failed in their set-up.
    let are_alike = failures.len() > 3 && failures.windows(2).all(|pair| pair[0].1.headline() == pair[1].1.headline());
    let has_tests = report.tests.values().any(|result| !result.group);
    if report.green().next().is_some() || has_tests && !are_alike || report.cancelled && failures.is_empty() {
        return None;
    }
    Some(match (&report.trouble, failures.first()) {
        (Some(trouble), _) => trouble.clone().into(),
        (None, Some((id, failure))) => {
            let hint = suite.blame(failure).and_then(|blame| blame.hint).unwrap_or(HINT.into());
            Error::new(format!("`{command}` passes no test, since {id} fails"))
                .cause(text::cut(&failure.message, 1500))
                .hint(hint)
        }
        (None, None) => JudgeError::NoTests { command }.into(),
    })
}

/// Whether the tests give the same results as `before` even when every source file is broken.
pub(crate) fn tests_ignore_sources(
    suite: &Suite,
    plan: &TestPlan,
    before: &Report,
    config: &Config,
    cancel: &Cancel,
) -> Result<bool> {
    let base = suite.base();
    let test_layout = config.test_layout(suite.base(), &[], before)?;
    let ruin = |path: &RepoPath| {
        Some(Edit {
            path: path.into(),
            range: 0..base.read(path)?.len(),
            text: switchback_judge::unloadable_source(path)?.into(),
        })
    };
    let edits: Vec<_> = base.files().filter(|path| test_layout.objection(path).is_none()).filter_map(ruin).collect();
    let ruined = suite.run(&base.edit(&edits).map_err(|why| Error::new(why.to_string()))?, plan, cancel)?;
    Ok(!edits.is_empty() && differences(before, &ruined).is_empty() && before.green().next().is_some())
}

/// The tests that pass in one report and not in the other.
fn differences<'a>(one: &'a Report, other: &'a Report) -> Vec<&'a TestId> {
    one.green().filter(|id| !other.passed(id)).chain(other.green().filter(|id| !one.passed(id))).collect()
}

//! From the settings to the test commands of a run.

use std::collections::BTreeMap;
use std::path::Path;

use switchback_events::RepoPathBuf;
use switchback_hints::{Error, Result};
use switchback_runners::{BuildStep, Spec};
use switchback_state::{Project, State};

use crate::config::SuiteTable;
use crate::values::matcher;
use crate::{Config, ServiceTable, reach};

impl Config {
    /// Returns the test commands for a run. `typed` is the one from the command line, if any, and runs in the folder
    /// where it was typed.
    pub fn specs(&self, project: &Project, typed: &[String]) -> Result<Vec<Spec>> {
        if !typed.is_empty() {
            return Ok(vec![self.spec(
                project,
                &SuiteTable { command: typed.to_vec(), ..SuiteTable::default() },
                &project.cwd,
            )]);
        } else if self.suite.is_empty() {
            return Ok(vec![self.spec(
                project,
                &SuiteTable { command: self.test.command.clone(), ..SuiteTable::default() },
                &project.dir,
            )]);
        } else if !self.test.command.is_empty() {
            return Err(Error::new("switchback.toml has both `[test] command` and `[[suite]]`")
                .hint("make that command a suite too"));
        }
        let mut specs: Vec<Spec> = Vec::new();
        for suite in &self.suite {
            let dir = project.dir.join(&suite.dir).canonicalize().ok();
            let dir = dir.filter(|dir| dir.is_dir() && dir.starts_with(&project.root)).ok_or_else(|| {
                Error::new(format!("the suite's folder `{}` is not in the repository", suite.dir.display()))
                    .hint("give `dir` from the folder of switchback.toml")
            })?;
            let mut name = suite
                .name
                .clone()
                .or(project.relative(&dir).filter(|dir| !dir.is_empty()).map(String::from))
                .unwrap_or(".".into());
            if specs.iter().any(|spec| spec.name == name) {
                name = format!("{name}#{}", specs.len() + 1);
            }
            specs.push(Spec { name, ..self.spec(project, suite, &dir) });
        }
        Ok(specs)
    }

    fn spec(&self, project: &Project, suite: &SuiteTable, dir: &Path) -> Spec {
        let inside = |dir: &Path| dir.strip_prefix(&project.root).unwrap_or(dir).to_owned();
        let mut env = BTreeMap::from_iter(self.service.iter().flat_map(ServiceTable::variables));
        env.extend(self.test.env.clone());
        env.extend(suite.env.clone());
        let step = |argv: &Vec<String>, dir: &Path| {
            let step = BuildStep {
                label: argv.join(" "),
                argv: split(argv, dir),
                dir: inside(dir),
                env: env.clone(),
                is_detected: false,
            };
            Some(step).filter(|step| !step.argv.is_empty())
        };
        // The project's build comes before a suite's own.
        let named = [
            self.test.build.as_ref().map(|argv| step(argv, &project.dir)),
            suite.build.as_ref().map(|argv| step(argv, dir)),
        ];
        let build = named.iter().any(Option::is_some).then(|| named.into_iter().flatten().flatten().collect());
        Spec { argv: split(&suite.command, dir), dir: inside(dir), env, build, ..Spec::default() }
    }

    /// The suites that a change of the files `changed` can reach, and a sentence for each of the others. If no suite
    /// covers one of the files, none is left out.
    pub fn specs_for_change(
        &self,
        state: &State,
        typed: &[String],
        changed: &[RepoPathBuf],
    ) -> Result<(Vec<Spec>, Vec<String>)> {
        let project = &state.base().project;
        let mut specs = self.specs(project, typed)?;
        for spec in &mut specs {
            spec.whole_workspace = self.suite.is_empty();
        }
        let suites: Vec<_> = specs.iter().zip(&self.suite).collect();
        let covers = |(spec, suite): &(&Spec, &SuiteTable), path: &RepoPathBuf| {
            let local = project.root.join(path);
            let local = local.strip_prefix(&project.dir).unwrap_or(&local);
            let mut patterns = suite.paths.iter().filter_map(|pattern| matcher(pattern).ok());
            path.is_in(&spec.dir) || patterns.any(|pattern| local.ancestors().any(|above| pattern.is_match(above)))
        };
        let is_covered = |path: &RepoPathBuf| suites.iter().any(|suite| covers(suite, path));
        let is_touched = |suite: &(&Spec, &SuiteTable)| changed.iter().any(|path| covers(suite, path));
        if specs.len() < 2 || changed.is_empty() || !changed.iter().all(is_covered) || suites.iter().all(is_touched) {
            return Ok((specs, Vec::new()));
        }
        let folders: Vec<_> = specs.iter().map(|spec| spec.dir.as_path()).collect();
        let reached = reach::reached(state, &folders, changed);
        let mut kept = Vec::new();
        let mut left_out = Vec::new();
        for suite in &suites {
            let (spec, _) = *suite;
            // Its command or its variables may name the changed folder too.
            let leaves_folder = spec.argv.iter().chain(spec.env.values()).any(|word| word.contains(".."));
            if is_touched(suite) || reached.contains(spec.dir.as_path()) || leaves_folder {
                kept.push(spec.clone());
            } else {
                left_out
                    .push(format!("the suite {} was left out, since nothing in it names what has changed", spec.name));
            }
        }
        Ok((kept, left_out))
    }
}

/// The words of a command that runs in `dir`.
pub(crate) fn split(argv: &[String], dir: &Path) -> Vec<String> {
    match argv {
        [line] if line.contains(' ') && !dir.join(line).exists() => words(line),
        _ => argv.to_vec(),
    }
}

/// Splits a command that was given as one string, as a shell would. If it needs more than splitting, it is run through
/// `sh -c`.
fn words(line: &str) -> Vec<String> {
    let plain = shlex::split(line).filter(|_| !line.contains(['|', '&', ';', '<', '>', '$', '`', '*', '\n']));
    plain.unwrap_or_else(|| vec!["sh".into(), "-c".into(), line.into()])
}

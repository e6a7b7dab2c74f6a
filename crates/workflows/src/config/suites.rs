//! From the settings to the test commands of a run.

use std::collections::BTreeMap;
use std::path::Path;

use switchback_events::{Error, Result};
use switchback_runners::Spec;
use switchback_state::Project;

use super::values::matcher;
use super::{Config, Suite};

impl Config {
    /// `typed` is the command on the command line, if there is one. It runs where it was typed. Given the `changed`
    /// paths, a suite that covers none of them is left out, as long as each is covered by some suite.
    pub(crate) fn specs(&self, project: &Project, typed: &[String], changed: Option<&[String]>) -> Result<Vec<Spec>> {
        let spec = |name: String, argv: &[String], dir: &Path, env: &BTreeMap<String, String>| {
            let argv = match argv {
                [line] if line.contains(' ') && !dir.join(line).exists() => words(line),
                _ => argv.to_vec(),
            };
            let env = self.test.env.iter().chain(env).map(|(name, value)| (name.clone(), value.clone())).collect();
            Spec { name, argv, dir: dir.strip_prefix(&project.root).unwrap_or(dir).to_owned(), env }
        };
        if !typed.is_empty() || self.suite.is_empty() {
            let (argv, dir) =
                if typed.is_empty() { (&self.test.command[..], &project.dir) } else { (typed, &project.cwd) };
            return Ok(vec![spec(String::new(), argv, dir, &BTreeMap::new())]);
        } else if !self.test.command.is_empty() {
            return Err(Error::new("switchback.toml has both `[test] command` and `[[suite]]`")
                .hint("make that command a suite too"));
        }
        let mut specs: Vec<(Spec, &Suite)> = Vec::new();
        for suite in &self.suite {
            let dir = project
                .dir
                .join(&suite.dir)
                .canonicalize()
                .ok()
                .filter(|it| it.is_dir() && it.starts_with(&project.root));
            let dir = dir.ok_or_else(|| {
                Error::new(format!("the suite's folder `{}` is not in the repository", suite.dir.display()))
                    .hint("give `dir` from the folder of switchback.toml")
            })?;
            let name = suite.name.clone().or(project.relative(&dir).filter(|it| !it.is_empty())).unwrap_or(".".into());
            let is_taken = specs.iter().any(|(it, _)| it.name == name);
            specs.push((
                spec(
                    if is_taken { format!("{name}#{}", specs.len() + 1) } else { name },
                    &suite.command,
                    &dir,
                    &suite.env,
                ),
                suite,
            ));
        }
        let covers = |(spec, suite): &(Spec, &Suite), path: &String| {
            let local = project.root.join(path);
            let local = local.strip_prefix(&project.dir).unwrap_or(&local);
            Path::new(path).starts_with(&spec.dir)
                || suite
                    .paths
                    .iter()
                    .filter_map(|it| matcher(it).ok())
                    .any(|it| local.ancestors().any(|above| it.is_match(above)))
        };
        if let Some(changed) = changed
            .filter(|paths| !paths.is_empty() && paths.iter().all(|path| specs.iter().any(|it| covers(it, path))))
        {
            specs.retain(|it| changed.iter().any(|path| covers(it, path)));
        }
        Ok(specs.into_iter().map(|(spec, _)| spec).collect())
    }
}

/// A command that was given as one word: split as a shell would, or left to one if it needs more than that.
fn words(line: &str) -> Vec<String> {
    let plain = shlex::split(line).filter(|_| !line.contains(['|', '&', ';', '<', '>', '$', '`', '*', '\n']));
    plain.unwrap_or_else(|| vec!["sh".into(), "-c".into(), line.into()])
}

//! Trust in a project's settings file, which comes with a clone and so may be from anyone. Its guarded settings could
//! send the user's keys, files or money elsewhere, or reach outside the sandbox. They have no effect until the user has
//! trusted the file.

use std::io::Write;

use switchback_error::Context;
use switchback_hints::{Error, Result};
use switchback_workspace::{OpenProject, git};
use toml::Value;

use crate::FILE;
use crate::defaults::WORKERS;
use crate::file::SettingsFile;

/// The settings in the project's file that have no effect, because the user has not trusted its current version.
pub fn untrusted(project: &OpenProject) -> Result<Vec<String>> {
    Ok(withhold_untrusted(project, &mut SettingsFile::of_project(&project.paths)?, &SettingsFile::of_user()?))
}

/// Trusts the current version of the project's file.
pub fn grant(project: &OpenProject) -> Result<()> {
    let path = project.paths.dir.join(FILE);
    if !path.exists() {
        return Err(Error::new(format!("there is no {} to trust", path.display())).hint("`switchback init` writes one"));
    }
    let line = format!("{}\n", SettingsFile::of_project(&project.paths)?.digest());
    let list = std::fs::File::options().create(true).append(true).open(project.trust_list()?);
    Ok(list.and_then(|mut list| list.write_all(line.as_bytes())).context("cannot write the list of trusted files")?)
}

/// Revokes trust in all versions of the project's file.
pub fn revoke(project: &OpenProject) -> Result<()> {
    Ok(std::fs::write(project.trust_list()?, "").context("cannot write the list of trusted files")?)
}

pub(crate) fn is_trusted(project: &OpenProject, file: &SettingsFile) -> bool {
    let list = project.trust_list().ok().and_then(|path| std::fs::read_to_string(path).ok());
    list.is_some_and(|list| list.contains(&file.digest().to_string()))
        || files_of_trusted_revision(project).iter().any(|trusted| trusted.digest() == file.digest())
}

/// Whether the work tree's file is trusted, and has every guarded setting that an earlier version asks for.
pub(crate) fn is_granted_by_work_tree(project: &OpenProject, earlier: &SettingsFile, user: &SettingsFile) -> bool {
    let asked = take_guarded(project, &mut earlier.clone(), user);
    let current = SettingsFile::of_project(&project.paths).ok();
    let Some(mut current) = current.filter(|current| !asked.is_empty() && is_trusted(project, current)) else {
        return false;
    };
    let granted = take_guarded(project, &mut current, user);
    asked.iter().all(|setting| granted.contains(setting))
}

/// Unless `file` is trusted, takes its guarded settings out, and returns them.
pub(crate) fn withhold_untrusted(project: &OpenProject, file: &mut SettingsFile, user: &SettingsFile) -> Vec<String> {
    if file.0.is_empty() || is_trusted(project, file) { Vec::new() } else { take_guarded(project, file, user) }
}

/// Returns the settings file at the `--trust-from` revision, and at its merge base with `HEAD`.
fn files_of_trusted_revision(project: &OpenProject) -> Vec<SettingsFile> {
    let Some(revision) = &project.trusted_revision else { return Vec::new() };
    let dir = &project.paths.dir;
    let mut commits = git::lines(dir, &["rev-parse", "--verify", "--end-of-options", revision]);
    commits.extend(git::lines(dir, &["merge-base", "--end-of-options", "HEAD", revision]));
    let file = |commit: &String| git::ask(dir, &["cat-file", "blob", &format!("{commit}:./{FILE}")], "");
    commits.iter().filter_map(file).filter_map(|bytes| SettingsFile::parse(FILE.as_ref(), Ok(bytes)).ok()).collect()
}

/// Takes the guarded settings out of `file`, and returns each as a line.
fn take_guarded(project: &OpenProject, file: &mut SettingsFile, user: &SettingsFile) -> Vec<String> {
    let number = |value: &Value| value.as_float().or(value.as_integer().map(|whole| whole as f64));
    let mut withheld: Vec<_> = WORKERS.iter().filter_map(|key| file.take_if("defaults", key, |_| true)).collect();
    for key in ["max_cost", "max_calls"] {
        if let Some(limit) = user.get("defaults", key).and_then(number) {
            withheld.extend(file.take_if("defaults", key, |value| number(value) > Some(limit)));
        }
    }
    for key in ["pass_env", "host_ports"] {
        withheld.extend(file.take_if("sandbox", key, |list| list.as_array().is_none_or(|list| !list.is_empty())));
    }
    if let Some(Value::Array(sources)) = file.0.get_mut("context").and_then(|table| table.get_mut("source")) {
        let outside = sources.extract_if(.., |source| !stays_inside(project, source));
        withheld.extend(outside.map(|source| format!("context.source = [{source}]")));
    }
    withheld
}

/// Whether a `[[context.source]]` is a folder of this repository, or a server, which runs in the sandbox.
fn stays_inside(project: &OpenProject, source: &Value) -> bool {
    match source.get("repository").and_then(Value::as_str) {
        Some(path) => project.paths.dir.join(path).canonicalize().is_ok_and(|path| path.starts_with(project.root())),
        None => source.is_table(),
    }
}

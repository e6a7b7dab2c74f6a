//! One line of a batch, and the checkout that it describes.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Deserializer};
use switchback_cancel::Cancel;
use switchback_error::Context;
use switchback_hints::{Error, Result};
use switchback_sandbox::{Command, Exit, run_unconfined};
use switchback_secrets as secrets;
use switchback_text as text;

/// The timeout for a clone, and for a set-up command.
const LONGEST_STEP: Duration = Duration::from_secs(3600);

/// A script that makes a repository from commit `$2` of the clone in `.source`, whose URL is `$1`, and then removes
/// that clone. The source's branches are only remote branches in the clone. Tags on the commit's ancestors are fetched
/// too.
const CHECK_OUT: &str = r#"set -e
    find() { git -C .source rev-parse -q --verify --end-of-options "$1^{commit}"; }
    commit=$(find "$2" || find "origin/$2") || { echo "there is no revision $2"; exit 1; }
    git -C .source update-ref refs/switchback/task "$commit"
    git init -q --object-format="$(git -C .source rev-parse --show-object-format)"
    git fetch -q --update-shallow --no-write-fetch-head ./.source refs/switchback/task:refs/switchback/task
    rm -rf .source
    git remote add -- origin "$1"
    git checkout -q "$commit""#;

/// One task of a batch. The aliases are SWE-bench's field names. Unknown fields are ignored.
#[derive(Deserialize)]
pub(super) struct Task {
    #[serde(alias = "instance_id")]
    pub(super) id: String,
    #[serde(alias = "repo")]
    repository: String,
    #[serde(alias = "base_commit")]
    revision: Option<String>,
    setup: Option<String>,
    test_patch: Option<String>,
    #[serde(default, alias = "problem_statement")]
    pub(super) issue: String,
    #[serde(default, alias = "FAIL_TO_PASS", deserialize_with = "list")]
    pub(super) tests: Vec<String>,
    #[serde(default, deserialize_with = "list")]
    pub(super) command: Vec<String>,
}

/// Deserializes a list, which SWE-bench encodes as a string of JSON.
fn list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    match serde_json::Value::deserialize(deserializer)? {
        serde_json::Value::String(text) => Ok(serde_json::from_str(&text).unwrap_or(vec![text])),
        other => {
            serde_json::from_value::<Option<_>>(other).map(Option::unwrap_or_default).map_err(serde::de::Error::custom)
        }
    }
}

impl Task {
    pub(super) fn parse(line: &str) -> Result<Self> {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(line)).map_err(|cause| {
            Error::new("the line is not a task")
                .cause(cause)
                .hint("write one JSON object on it, with an `id` and a `repository`")
        })
    }

    /// Fills the empty folder `place` with the revision and its ancestors, but no later commit. The repository is
    /// looked for in each of `folders`; failing that, `owner/name` is cloned from GitHub. Returns the source's folder,
    /// if it is local.
    pub(super) fn check_out(&self, place: &Path, folders: &[&Path], cancel: &Cancel) -> Result<Option<PathBuf>> {
        let names = [self.repository.clone(), self.repository.replace('/', "__")];
        let local =
            folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name))).find(|path| path.is_dir());
        let is_short = self.repository.split('/').count() == 2
            && !self.repository.contains(':')
            && !self.repository.starts_with(['.', '/']);
        let source = match local {
            Some(path) => std::path::absolute(path).context("cannot find the repository")?.into_os_string(),
            None if is_short => format!("https://github.com/{}", self.repository).into(),
            None => self.repository.clone().into(),
        };
        let run = |what: &str, command: Command, input: &str, hint: &str| {
            let (output, errors) =
                run_unconfined(&command.env("GIT_TERMINAL_PROMPT", "0"), input.as_bytes(), LONGEST_STEP, cancel)?;
            let said = || text::cut(&secrets::mask(format!("{}\n{errors}", output.text).trim()), 1000);
            if output.exit == Exit::Code(0) {
                Ok(())
            } else {
                Err(Error::new(format!("{what} {}", output.exit)).cause(said()).hint(hint))
            }
        };
        let mut clone = Command::new(["git", "clone", "--quiet", "--no-checkout", "--"], place);
        clone.argv.extend([source.clone(), ".source".into()]);
        run("the clone", clone, "", "check `repository`, or keep clones in the folder of --repos")?;
        let mut check_out = Command::new(["sh", "-c", CHECK_OUT, "sh"], place);
        check_out.argv.extend([source.clone(), self.revision.as_deref().unwrap_or("HEAD").into()]);
        run("the checkout", check_out, "", "check `revision`")?;
        if let Some(patch) = self.test_patch.as_ref().filter(|patch| !patch.trim().is_empty()) {
            run("applying the test patch", Command::new(["git", "apply"], place), patch, "make it against `revision`")?;
        }
        if let Some(line) = &self.setup {
            run("the set-up command", Command::new(["sh", "-c", line], place), "", "run it by hand in a clone")?;
        }
        let folder =
            source.to_str().and_then(|address| address.strip_prefix("file://")).map_or(source.as_ref(), Path::new);
        Ok(folder.is_dir().then(|| folder.to_owned()))
    }
}

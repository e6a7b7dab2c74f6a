//! Runs the `git` command. Hooks never run, and filters run only where a file has to be converted.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use switchback_error::{Context, Reason};

use crate::StateError;
use crate::error::Result;

#[derive(Clone)]
pub(crate) struct Git {
    dir: PathBuf,
    settings: Vec<String>,
    env: Vec<(&'static str, OsString)>,
}

impl Git {
    pub(crate) fn at(dir: &Path) -> Self {
        let settings = ["core.hooksPath=/dev/null", "core.fsmonitor=false", "core.splitIndex=false"];
        Self { dir: dir.to_owned(), settings: settings.map(String::from).to_vec(), env: Vec::new() }
    }

    /// Disables git's filters. Use it for commands that may hash files, which would otherwise run clean filters.
    pub(crate) fn without_filters(mut self) -> Self {
        let keys = self.run(["config", "--name-only", "--get-regexp", r"^filter\."]).unwrap_or_default();
        for key in String::from_utf8_lossy(&keys).lines() {
            let off = if key.ends_with(".required") { "false" } else { "" };
            self.settings.push(format!("{key}={off}"));
        }
        self.settings.push("core.safecrlf=false".into());
        self
    }

    /// Uses `dir` as the work tree of the repository that `GIT_DIR` names.
    pub(crate) fn working_in(mut self, dir: &Path) -> Self {
        self.dir = dir.to_owned();
        self.env("GIT_WORK_TREE", dir)
    }

    /// Overrides git's configuration with a `KEY=VALUE`.
    pub(crate) fn set(mut self, setting: impl Into<String>) -> Self {
        self.settings.push(setting.into());
        self
    }

    pub(crate) fn without_env(mut self, name: &str) -> Self {
        self.env.retain(|(known, _)| *known != name);
        self
    }

    pub(crate) fn env(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.env.push((name, value.into()));
        self
    }

    pub(crate) fn run<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Result<Vec<u8>> {
        self.feed(args, &[])
    }

    /// Runs a command that prints one line, and returns that line.
    pub(crate) fn line(&self, args: &[&str]) -> Result<OsString> {
        let output = self.run(args)?;
        Ok(OsStr::from_bytes(output.strip_suffix(b"\n").unwrap_or(&output)).to_owned())
    }

    /// Runs a command that prints NUL-separated paths (`-z`), and returns them.
    pub(crate) fn paths(&self, args: &[&str]) -> Result<Vec<PathBuf>> {
        let output = self.run(args)?;
        Ok(output.split(|&b| b == 0).filter(|p| !p.is_empty()).map(|p| OsStr::from_bytes(p).into()).collect())
    }

    /// Returns the keys that match `pattern`, with their values, from git's configuration or from `source` if it is
    /// given.
    pub(crate) fn config(&self, source: &[&str], pattern: &str) -> Vec<(String, String)> {
        // Git fails if no key matches.
        let listing = self.run([&["config", "-z"], source, &["--get-regexp", pattern]].concat()).unwrap_or_default();
        let entry = |row: &str| {
            let (key, value) = row.split_once('\n').unwrap_or((row, "true"));
            (key.to_owned(), value.to_owned())
        };
        String::from_utf8_lossy(&listing).split_terminator('\0').map(entry).collect()
    }

    /// The hash of the commit that is checked out. `None` if the repository has no commit yet.
    pub(crate) fn head(&self) -> Option<String> {
        self.line(&["rev-parse", "--verify", "--quiet", "HEAD^{commit}"]).ok()?.into_string().ok()
    }

    /// The size of each of these objects, if git has it.
    pub(crate) fn sizes(&self, names: &[&str]) -> Result<Vec<Option<u64>>> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let asked = names.join("\n") + "\n";
        let sizes = self.feed(["cat-file", "--buffer", "--batch-check=%(objectsize)"], asked.as_bytes())?;
        Ok(String::from_utf8_lossy(&sizes).lines().map(|size| size.parse().ok()).collect())
    }

    /// The content of each of these objects.
    pub(crate) fn blobs(&self, names: &[&str]) -> Result<Vec<Vec<u8>>> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let asked: String = names.iter().flat_map(|name| [name, "\n"]).collect();
        let contents = self.feed(["cat-file", "--buffer", "--batch=%(objectsize)"], asked.as_bytes())?;
        let mut rest = &contents[..];
        let next = |name: &&str| {
            let header = rest.iter().position(|byte| *byte == b'\n').unwrap_or(0);
            let size = str::from_utf8(&rest[..header]).ok().and_then(|size| size.parse::<usize>().ok());
            let content = size.and_then(|size| rest.get(header + 1..header + 1 + size));
            let content = content.ok_or_else(|| StateError::MissingObject(name.to_string()))?;
            rest = rest.get(header + content.len() + 2..).unwrap_or_default();
            Ok(content.to_vec())
        };
        names.iter().map(next).collect()
    }

    pub(crate) fn feed<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>, input: &[u8]) -> Result<Vec<u8>> {
        let mut command = Command::new("git");
        // A hook that calls switchback sets these for its own repository.
        for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX"] {
            command.env_remove(name);
        }
        command.args(self.settings.iter().flat_map(|setting| ["-c", setting])).args(args);
        command.current_dir(&self.dir).env("GIT_OPTIONAL_LOCKS", "0").envs(self.env.iter().cloned());
        // Give git its own process group, so that Ctrl-C does not interrupt the saving of a result.
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let began = std::time::Instant::now();
        let mut child = command.spawn().context("cannot start git")?;
        let stdin = child.stdin.take();
        let output = std::thread::scope(|scope| {
            // If git stops reading, its own message says why.
            scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input)));
            child.wait_with_output().context("cannot read git's answer")
        })?;
        let words: Vec<_> = command.get_args().skip(2 * self.settings.len()).map(OsStr::to_string_lossy).collect();
        tracing::debug!("`git {}` took {:.1?} ({})", words.join(" "), began.elapsed(), output.status);
        if !output.status.success() {
            return Err(StateError::Git {
                dir: self.dir.clone(),
                source: Reason::new(String::from_utf8_lossy(&output.stderr)),
            });
        }
        Ok(output.stdout)
    }
}

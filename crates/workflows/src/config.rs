//! `switchback.toml`. Keys may be added, but never renamed or removed.

use std::collections::{BTreeMap, BTreeSet};
use std::num::{NonZeroU16, NonZeroUsize};
use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Deserializer, de};
use switchback_events::{Error, Result};
use switchback_runners::Spec;
use switchback_sandbox::{Backend, Limits, Settings};
use switchback_state::Project;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub(crate) test: Test,
    sandbox: Sandbox,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Test {
    #[serde(deserialize_with = "command")]
    pub(crate) command: Vec<String>,
    pub(crate) env: BTreeMap<String, String>,
    #[serde(deserialize_with = "seconds")]
    pub(crate) timeout: Option<Duration>,
    #[serde(deserialize_with = "patterns")]
    pub(crate) protected: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Sandbox {
    #[serde(deserialize_with = "size")]
    memory: Option<u64>,
    #[serde(deserialize_with = "size")]
    output: Option<u64>,
    #[serde(deserialize_with = "size")]
    scratch: Option<u64>,
    processes: Option<NonZeroUsize>,
    pass_env: Vec<String>,
    #[serde(deserialize_with = "ports")]
    host_ports: BTreeSet<NonZeroU16>,
}

impl Config {
    pub(crate) fn read(project: &Project) -> Result<Self> {
        let path = project.dir.join("switchback.toml");
        let text = match std::fs::read_to_string(&path) {
            Ok(text) => text,
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Self::default()),
            Err(error) => {
                return Err(Error::new(format!("cannot read {}", path.display()))
                    .cause(error)
                    .hint("save it as UTF-8 text that you can read"));
            }
        };
        let malformed = |error: &toml::de::Error, key: Option<String>| {
            let line =
                1 + text.bytes().take(error.span().map_or(0, |span| span.start)).filter(|byte| *byte == b'\n').count();
            let content = text.lines().nth(line - 1).unwrap_or_default().trim();
            let key = key.or_else(|| Some(content.split_once('=')?.0.trim().to_owned()));
            let at = key.map(|key| format!(", key `{key}`")).unwrap_or_default();
            Error::new(format!("{}:{line}: bad setting on line {line}{at}", path.display()))
                .cause(format!("{}, in `{}`", error.message().trim(), switchback_events::text::cut(content, 120)))
                .hint("correct that line; a minimal file is `[test]` and then `command = [\"pytest\", \"-q\"]`")
        };
        let document = toml::Deserializer::parse(&text).map_err(|error| malformed(&error, None))?;
        serde_path_to_error::deserialize(document)
            .map_err(|error| malformed(error.inner(), Some(error.path().to_string())))
    }

    pub(crate) fn sandbox(&self, backend: Backend) -> Settings {
        let (ours, default) = (&self.sandbox, Limits::default());
        let limits = Limits {
            memory: ours.memory.unwrap_or(default.memory),
            processes: ours.processes.map_or(default.processes, usize::from),
            output: ours.output.unwrap_or(default.output),
            scratch: ours.scratch.unwrap_or(default.scratch),
        };
        let host_ports = ours.host_ports.iter().map(|port| port.get()).collect();
        Settings { backend, limits, host_ports, pass_env: ours.pass_env.clone(), ..Settings::default() }
    }

    /// `typed` is the command on the command line, if there is one. It runs where it was typed.
    pub(crate) fn spec(&self, project: &Project, typed: &[String]) -> Spec {
        let (argv, dir) = if typed.is_empty() { (&self.test.command[..], &project.dir) } else { (typed, &project.cwd) };
        let argv = match argv {
            [line] if line.contains(' ') && !dir.join(line).exists() => words(line),
            _ => argv.to_vec(),
        };
        Spec { argv, dir: dir.strip_prefix(&project.root).unwrap_or(dir).to_owned(), env: self.test.env.clone() }
    }
}

/// A command that was given as one word: split as a shell would, or left to one if it needs more than that.
fn words(line: &str) -> Vec<String> {
    let plain = shlex::split(line).filter(|_| !line.contains(['|', '&', ';', '<', '>', '$', '`', '*', '\n']));
    plain.unwrap_or_else(|| vec!["sh".into(), "-c".into(), line.into()])
}

fn command<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let argv = Vec::<String>::deserialize(deserializer)?;
    match argv.first() {
        Some(program) if !program.trim().is_empty() => Ok(argv),
        _ => Err(de::Error::custom("the command is empty")),
    }
}

fn seconds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    match f64::deserialize(deserializer)? {
        seconds @ 0.001..=1e6 => Ok(Some(Duration::from_secs_f64(seconds))),
        _ => Err(de::Error::custom("expected a number of seconds, above 0 and up to a million")),
    }
}

fn size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    match ByteSize::deserialize(deserializer)?.as_u64() {
        bytes @ 1_000_000.. => Ok(Some(bytes)),
        _ => Err(de::Error::custom("expected a size of at least 1 MB, with its unit, such as \"2 GiB\"")),
    }
}

fn ports<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeSet<NonZeroU16>, D::Error> {
    let ports = BTreeSet::deserialize(deserializer)?;
    if ports.len() <= 32 { Ok(ports) } else { Err(de::Error::custom("at most 32 ports can be let through")) }
}

fn patterns<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let patterns = Vec::<String>::deserialize(deserializer)?;
    patterns.iter().try_for_each(|pattern| globset::Glob::new(pattern).map(drop)).map_err(de::Error::custom)?;
    Ok(patterns)
}

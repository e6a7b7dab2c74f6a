//! `switchback.toml`. Keys may be added, but never renamed or removed.

use std::collections::{BTreeMap, BTreeSet};
use std::num::{NonZeroU16, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Deserializer, de};
use switchback_events::{Error, Result, Severity};
use switchback_judge::{Architecture, GATES, Patterns, Plugin, Rules, Waiver};
use switchback_perception::ServerSettings;
use switchback_runners::Spec;
use switchback_sandbox::{Backend, Limits, Settings};
use switchback_state::{Project, State};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub(crate) test: Test,
    sandbox: Sandbox,
    suite: Vec<Suite>,
    #[serde(deserialize_with = "levels")]
    gates: BTreeMap<String, Option<Severity>>,
    #[serde(deserialize_with = "waivers")]
    waiver: Vec<Waiver>,
    servers: Servers,
    pub(crate) context: Context,
    architecture: Option<Architecture>,
    plugin: Vec<Plugin>,
    pub(crate) approval: Approval,
}

/// Where a person must decide.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Approval {
    pub(crate) plan: bool,
    #[serde(alias = "checkpoint")]
    pub(crate) checkpoints: bool,
    paths: Patterns,
    /// Unless it is set, `build` stops for a review and `fix` only reports one.
    pub(crate) review: Option<bool>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Servers {
    python: Option<Vec<String>>,
    rust: Option<Vec<String>>,
    #[serde(alias = "typescript")]
    javascript: Option<Vec<String>>,
    go: Option<Vec<String>>,
    #[serde(deserialize_with = "seconds")]
    timeout: Option<Duration>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Context {
    tokens: Option<u32>,
    pub(crate) source: Vec<Source>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "WrittenSource")]
pub(crate) enum Source {
    Repository(String),
    Mcp { command: Vec<String>, tool: String, argument: String },
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WrittenSource {
    repository: Option<String>,
    #[serde(deserialize_with = "command")]
    mcp: Vec<String>,
    tool: Option<String>,
    argument: Option<String>,
}

impl TryFrom<WrittenSource> for Source {
    type Error = &'static str;

    fn try_from(WrittenSource { repository, mcp, tool, argument }: WrittenSource) -> Result<Self, Self::Error> {
        match (repository, mcp.is_empty(), tool) {
            (Some(path), true, None) => Ok(Self::Repository(path)),
            (None, false, Some(tool)) => {
                Ok(Self::Mcp { command: mcp, tool, argument: argument.unwrap_or("query".into()) })
            }
            _ => Err("a source has either a `repository`, or an `mcp` command and its `tool`"),
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Suite {
    name: Option<String>,
    #[serde(alias = "directory")]
    dir: PathBuf,
    #[serde(deserialize_with = "command")]
    command: Vec<String>,
    #[serde(alias = "environment")]
    env: BTreeMap<String, String>,
    #[serde(alias = "covers", deserialize_with = "patterns")]
    paths: Vec<String>,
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
        match std::fs::read(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Self::default()),
            bytes => Self::parse(&path, bytes),
        }
    }

    /// As an earlier commit has it.
    pub(crate) fn of(state: &State) -> Result<Self> {
        let project = &state.base().project;
        let path = project.dir.join("switchback.toml");
        let file = project.relative(&path).and_then(|it| state.file(&it));
        file.map_or(Ok(Self::default()), |(bytes, _)| {
            Self::parse(&path, Ok(bytes)).map_err(|error| {
                error.hint("settings are read from the base: mend the file there, or name a later base with --base")
            })
        })
    }

    fn parse(path: &Path, bytes: std::io::Result<Vec<u8>>) -> Result<Self> {
        let text = bytes.and_then(|it| std::io::read_to_string(&it[..])).map_err(|error| {
            Error::new(format!("cannot read {}", path.display()))
                .cause(error)
                .hint("save it as UTF-8 text that you can read")
        })?;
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

    pub(crate) fn servers(&self) -> ServerSettings {
        let Servers { python, rust, javascript, go, timeout } = &self.servers;
        let all = [("python", python), ("rust", rust), ("javascript", javascript), ("go", go)];
        let commands = all.into_iter().filter_map(|(family, command)| Some((family.into(), command.clone()?)));
        ServerSettings { commands: commands.collect(), timeout: *timeout }
    }

    /// For what a worker sees besides the node and the failure.
    pub(crate) fn context_bytes(&self) -> usize {
        self.context.tokens.unwrap_or(2500) as usize * 3
    }

    pub(crate) fn rules(&self) -> Rules {
        Rules {
            severities: self.gates.clone(),
            waivers: self.waiver.clone(),
            architecture: self.architecture.clone(),
            plugins: self.plugin.clone(),
            sensitive: self.approval.paths.clone(),
        }
    }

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

fn matcher(pattern: &str) -> Result<globset::GlobMatcher, globset::Error> {
    globset::Glob::new(pattern.trim_start_matches("./").trim_end_matches('/')).map(|it| it.compile_matcher())
}

fn gate<E: de::Error>(name: &str) -> Result<String, E> {
    let known = GATES.iter().find(|gate| gate.name.eq_ignore_ascii_case(&name.replace('_', "-")));
    known
        .map(|gate| gate.name.to_owned())
        .ok_or_else(|| E::custom(format!("there is no gate `{name}`; `switchback gates` lists them")))
}

fn levels<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, Option<Severity>>, D::Error> {
    let level = |(name, level): (String, String)| match (gate(&name)?, level.to_lowercase().as_str()) {
        (name, "reject") => Ok((name, Some(Severity::Reject))),
        (name, "review") => Ok((name, Some(Severity::Review))),
        (name, "off") if name != "results" => Ok((name, None)),
        _ => {
            Err(de::Error::custom(format!("`{name}` must be \"reject\", \"review\" or, except for `results`, \"off\"")))
        }
    };
    BTreeMap::deserialize(deserializer)?.into_iter().map(level).collect()
}

fn waivers<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Waiver>, D::Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Written {
        id: Option<String>,
        gate: Option<String>,
        path: Option<String>,
        reason: String,
    }
    let waiver = |Written { id, gate: name, path, reason }| {
        if reason.trim().is_empty() || id.is_none() && name.is_none() {
            return Err(de::Error::custom("a waiver needs a `reason`, and an `id` or a `gate`"));
        }
        let path = path.as_deref().map(matcher).transpose().map_err(de::Error::custom)?;
        Ok(Waiver { id, gate: name.as_deref().map(gate).transpose()?, path, reason })
    };
    Vec::deserialize(deserializer)?.into_iter().map(waiver).collect()
}

//! Parses the output of a Cargo build into the compiler's errors, or the test binaries that were built.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use cargo_metadata::diagnostic::{Diagnostic, DiagnosticLevel, DiagnosticSpan};
use cargo_metadata::{Message, Target, TargetKind};
use regex::Regex;
use switchback_error::Problem;
use switchback_events::{Failure, FailureKind, Frame, RepoPathBuf, Suggestion};
use switchback_sandbox::{Command, Exit, Output};
use switchback_text as text;

pub(super) enum CargoBuild {
    Ready(Vec<Binary>),
    /// The code does not compile.
    Failed(Failure),
    /// Cargo failed for a reason that is not in the code.
    Trouble(Problem),
}

#[derive(Clone)]
pub(super) struct Binary {
    /// The path of the binary's main source file, which is the prefix of its test ids.
    pub(super) name: String,
    pub(super) harness: Harness,
    pub(super) command: Command,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Harness {
    Libtest,
    Rustdoc,
    /// A custom harness. The binary counts as one test, judged by its exit status.
    Custom,
}

impl CargoBuild {
    pub(super) fn read(output: &Output, records: &[String], root: &Path, workspace: &Path) -> Self {
        let (json, words): (Vec<_>, Vec<_>) = output.text.lines().partition(|line| line.starts_with("{\"reason\""));
        let mut targets = HashMap::new();
        let mut diagnostics = Vec::new();
        for message in json.into_iter().filter_map(|line| serde_json::from_str(line).ok()) {
            match message {
                Message::CompilerArtifact(artifact) => {
                    targets.extend(artifact.executable.map(|path| (path.into(), artifact.target)))
                }
                Message::CompilerMessage(said) => diagnostics.push(said.message),
                _ => {}
            }
        }
        if output.exit == Exit::Code(0) {
            return Self::Ready(
                records.iter().filter_map(|record| binary(record, &targets, root, workspace)).collect(),
            );
        }
        // The library is compiled twice and reports the same errors both times, so drop duplicates.
        let mut errors: Vec<&Diagnostic> = Vec::new();
        for error in diagnostics.iter().filter(|said| said.level == DiagnosticLevel::Error && !said.spans.is_empty()) {
            if errors.iter().all(|known| known.rendered != error.rendered) {
                errors.push(error);
            }
        }
        let words = words.into_iter().skip_while(|line| !line.starts_with("error")).collect::<Vec<_>>().join("\n");
        let rendered: String = errors.iter().filter_map(|error| error.rendered.as_deref()).collect();
        let message = if errors.is_empty() { words } else { rendered };
        let frames = frames(&message, root, workspace);
        if frames.iter().all(|frame| !frame.path.ends_with(".rs")) {
            let hint = if message.contains("offline") || message.contains("download") {
                "the sandbox has no network: run `cargo fetch` first"
            } else {
                "check that the command works by itself"
            };
            let cause = text::cut(if message.is_empty() { &output.text } else { &message }, 2000);
            return Self::Trouble(Problem::new(format!("the build {}", output.exit)).cause(cause).hint(hint));
        }
        let helps = errors.iter().flat_map(|error| &error.children);
        let suggestions = helps.flat_map(|help| suggestions(help, root, workspace)).collect();
        Self::Failed(Failure {
            frames,
            suggestions,
            ..Failure::new(FailureKind::Unloadable, text::cut(&message, 4000))
        })
    }
}

/// Converts a compiler hint into suggested edits. Its spans are parts of one edit, unless they are alternatives for the
/// same place.
fn suggestions(help: &Diagnostic, root: &Path, workspace: &Path) -> Vec<Suggestion> {
    let part = |span: &DiagnosticSpan| {
        Some((span.byte_start as usize..span.byte_end as usize, span.suggested_replacement.clone()?))
    };
    let parts: Vec<_> = help.spans.iter().filter_map(part).collect();
    let Some(path) = help.spans.first().and_then(|span| inside(span.file_name.as_ref(), root, workspace)) else {
        return Vec::new();
    };
    let size = if parts.windows(2).any(|pair| pair[0].0 == pair[1].0) { 1 } else { parts.len().max(1) };
    parts.chunks(size).map(|parts| Suggestion { path: path.clone(), replacements: parts.to_vec() }).collect()
}

/// Returns the repository locations named in a diagnostic, a panic or a backtrace, in order of appearance.
pub(super) fn frames(text: &str, root: &Path, workspace: &Path) -> Vec<Frame> {
    static PLACE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?:--> |::: | at )([^\n]+?):(\d+):\d+").expect("a valid pattern"));
    let mut frames = Vec::new();
    for found in PLACE.captures_iter(text).take(2000) {
        let frame = inside(Path::new(&found[1]), root, workspace)
            .zip(found[2].parse().ok())
            .map(|(path, line)| Frame { path, line });
        frames.extend(frame.filter(|frame| !frames.contains(frame)));
    }
    frames
}

/// Makes a path from the compiler's output relative to the repository root. `None` if it is outside the repository.
pub(super) fn inside(path: &Path, root: &Path, workspace: &Path) -> Option<RepoPathBuf> {
    let mut clean = PathBuf::new();
    for part in root.join(workspace).join(path).components() {
        if part == Component::ParentDir {
            clean.pop();
        } else {
            clean.push(part);
        }
    }
    Some(clean.strip_prefix(root).ok()?.to_str()?.into())
}

/// Decodes one line of `record.sh`.
fn binary(record: &str, targets: &HashMap<PathBuf, Target>, root: &Path, workspace: &Path) -> Option<Binary> {
    let bytes = BASE64_STANDARD.decode(record).ok()?;
    let mut fields = bytes.split(|byte| *byte == 0);
    let mut next = || fields.next().map(|field| OsString::from_vec(field.to_vec()));
    let kind = next()?;
    let dir = next()?;
    let count = next()?.to_str()?.parse().ok()?;
    let mut command = Command::new(std::iter::from_fn(next).take(count), dir);
    for variable in fields {
        let mut halves = variable.splitn(2, |byte| *byte == b'=').map(|half| OsString::from_vec(half.to_vec()));
        command.env.extend(halves.next().zip(halves.next()).map(|(name, value)| (name, Some(value))));
    }
    let program = Path::new(command.argv.first()?);
    let stem = || Some(program.file_name()?.to_str()?.rsplit_once('-')?.0.to_owned());
    let name_of = |source: &Path| inside(source, root, workspace).map(String::from);
    let harness = match kind.to_str()? {
        "doc" => Harness::Rustdoc,
        "libtest" => Harness::Libtest,
        _ => Harness::Custom,
    };
    let name = if matches!(harness, Harness::Rustdoc) {
        let mut arguments = command.argv.iter().map(Path::new);
        name_of(arguments.find(|path| path.extension().is_some_and(|extension| extension == "rs"))?)
    } else {
        targets.get(program).and_then(|target| name_of(target.src_path.as_ref())).or_else(stem)
    };
    Some(Binary { name: name?, harness, command: command.env_remove("SWITCHBACK_RECORD") })
}

/// The option with which Cargo builds only `target`.
pub(super) fn option_for(target: &Target) -> String {
    match target.kind.first() {
        Some(kind @ (TargetKind::Bin | TargetKind::Test | TargetKind::Example | TargetKind::Bench)) => {
            format!("--{kind}={}", target.name)
        }
        _ => "--lib".into(),
    }
}

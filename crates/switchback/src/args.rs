//! The global flags, the groups of flags that several commands share, and the reading of the files that they name.

mod fix;

use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Parser, ValueEnum};
use switchback_workflows::{Error, Result, Run, Workspace};

pub(crate) use self::fix::{FixArgs, SearchArgs, dollars};
use crate::commands::Subcommands;

/// The longest description of a bug, in bytes.
pub(crate) const LONGEST_ISSUE: u64 = 256 << 10;
pub(crate) const LONGEST_LOG: u64 = 64 << 20;
/// The help for an argument that names a definition.
pub(crate) const TARGET: &str = "NAME, Class.NAME, PATH:NAME, PATH:LINE, or PATH:LINE:COLUMN of a use";
const LONGEST_PATCH: u64 = 256 << 20;

/// Mends failing tests by searching, and judges anyone's patch, in a sandbox and without touching your files.
#[derive(Parser)]
#[command(
    version,
    after_help = "Examples:
  switchback init      # find the test suites, and write switchback.toml
  switchback fix       # mend the red tests; then `switchback apply`
  switchback verify    # judge the work tree against the main branch

Exit status: 0 success or nothing to do, 1 a negative or partial result, 2 could not run, 3 needs a person."
)]
pub(crate) struct Args {
    /// Run as if started in DIR
    #[arg(short = 'C', value_name = "DIR", default_value = ".", hide_default_value = true, global = true)]
    pub(crate) dir: PathBuf,
    /// Print one JSON object; progress goes to standard error
    #[arg(long, global = true)]
    pub(crate) json: bool,
    /// Log each command that is run, and how long it took; twice for more
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    pub(crate) verbose: u8,
    /// Which sandbox to use
    #[arg(long, value_enum, default_value = "auto", global = true, ignore_case = true)]
    backend: BackendArg,
    /// Trust switchback.toml as this revision has it, for this command alone
    #[arg(long, value_name = "REV", global = true)]
    trust_from: Option<String>,
    /// Start no language server
    #[arg(long, global = true, env = "SWITCHBACK_NO_SERVERS", hide_env_values = true, value_parser = clap::builder::FalseyValueParser::new())]
    pub(crate) no_servers: bool,
    #[command(subcommand)]
    pub(crate) command: Subcommands,
}

#[derive(Clone, Copy, ValueEnum)]
enum BackendArg {
    Auto,
    Overlay,
    Portable,
}

#[derive(clap::Args)]
pub(crate) struct RunArg {
    /// A run's id, or the start of it [default: the latest]
    pub(crate) run: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct WorkerArgs {
    /// Ask a model of openai, anthropic, gemini, openrouter, azure or ollama; `fix` takes several
    #[arg(long, value_name = "PROVIDER/NAME")]
    model: Vec<String>,
    /// The model server's address, if it is not the provider's own
    #[arg(long, value_name = "URL")]
    pub(crate) base_url: Option<String>,
    /// How hard the model reasons: none, minimal, low, medium, high, xhigh or max [default: the provider's]
    #[arg(long, value_name = "LEVEL")]
    pub(crate) effort: Option<String>,
    /// Whether the model gets tools to look around with [default: on, unless it is small]
    #[arg(long, value_name = "on|off", value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    pub(crate) tools: Option<bool>,
    /// Ask a program, which reads a JSON request and prints its answer
    #[arg(long, value_name = "CMD")]
    pub(crate) worker_cmd: Option<String>,
    /// Time for one call to a model or a worker command [default: 120]
    #[arg(long, value_name = "SECS", value_parser = seconds)]
    pub(crate) worker_timeout: Option<Duration>,
}

/// Which change to judge, and how to give the verdict.
#[derive(clap::Args)]
pub(crate) struct ChangeArgs {
    /// Compare with where the work tree parted from this revision [default: the main branch]
    #[arg(long, value_name = "REV", conflicts_with = "patch")]
    pub(crate) base: Option<String>,
    /// Judge this patch against the work tree; - is standard input
    #[arg(long, value_name = "FILE")]
    patch: Option<PathBuf>,
    /// Clear one finding; may be repeated
    #[arg(long, value_name = "ID=REASON", value_parser = waiver)]
    pub(crate) waive: Vec<(String, String)>,
    /// What to print
    #[arg(long, value_enum, default_value = "text", ignore_case = true, conflicts_with = "json")]
    pub(crate) format: Format,
    /// Also write the findings to a file, as SARIF
    #[arg(long, value_name = "FILE")]
    pub(crate) sarif: Option<PathBuf>,
    /// Also write the verdict to a file, as Markdown for a pull request
    #[arg(long, value_name = "FILE")]
    pub(crate) markdown: Option<PathBuf>,
}

impl ChangeArgs {
    pub(crate) fn patch(&self, dir: &Path) -> Result<Option<Vec<u8>>> {
        self.patch.as_ref().map(|path| read_patch(dir, path)).transpose()
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Format {
    Text,
    Markdown,
    Sarif,
}

impl Args {
    pub(crate) fn workspace(&self) -> Result<Workspace> {
        let mut workspace = Workspace::open(&self.dir)?;
        workspace.backend = match self.backend {
            BackendArg::Auto => switchback_workflows::Backend::Auto,
            BackendArg::Overlay => switchback_workflows::Backend::Overlay,
            BackendArg::Portable => switchback_workflows::Backend::Portable,
        };
        workspace.trusted_revision.clone_from(&self.trust_from);
        Ok(workspace)
    }

    /// Writes a file that the user has named.
    pub(crate) fn write(&self, path: &Path, text: &str) -> Result<()> {
        let path = self.dir.join(path);
        std::fs::write(&path, text).map_err(|cause| {
            Error::new(format!("cannot write {}", path.display()))
                .cause(cause)
                .hint("name a file in a folder that you can write")
        })
    }

    /// Returns the command prefix that runs switchback on the same project again.
    pub(crate) fn invocation(&self) -> String {
        let quoted = |word: &Path| shlex::try_quote(&word.to_string_lossy()).map(String::from).unwrap_or_default();
        let program = std::env::args_os().next().map_or("switchback".into(), |program| quoted(Path::new(&program)));
        if self.dir == Path::new(".") { program } else { format!("{program} -C {}", quoted(&self.dir)) }
    }
}

impl RunArg {
    pub(crate) fn read(&self, workspace: &Workspace) -> Result<Run> {
        workspace.run(self.run.as_deref())
    }
}

impl WorkerArgs {
    pub(crate) fn only_model(&self) -> Result<Option<String>> {
        match &self.model[..] {
            [_, _, ..] => Err(Error::new("this command asks one model").hint("give --model once")),
            one => self.address_fits(one.first()).map(|()| one.first().cloned()),
        }
    }

    fn address_fits(&self, model: Option<&String>) -> Result<()> {
        match (&self.base_url, model) {
            (Some(_), None) => Err(Error::new("--base-url is given, and no model").hint("add --model PROVIDER/NAME")),
            _ => Ok(()),
        }
    }
}

/// Returns the command-line arguments. A sentence that starts with a dash, as an issue's title may, gets a leading
/// space so that it is not parsed as an option.
pub(crate) fn words() -> impl Iterator<Item = OsString> {
    std::env::args_os().scan(false, |is_command, word| {
        *is_command |= word == "--";
        let is_sentence = |candidate: &&str| {
            candidate.starts_with('-') && candidate.split('=').next().is_some_and(|part| part.contains(' '))
        };
        Some(
            word.to_str()
                .filter(is_sentence)
                .filter(|_| !*is_command)
                .map_or(word.clone(), |sentence| format!(" {sentence}").into()),
        )
    })
}

/// Resolves a path argument. As with git, it is relative to the folder given to `-C`; if it does not exist there, it is
/// relative to the current directory. `-` is standard input.
fn find(dir: &Path, path: &Path) -> PathBuf {
    let absent = if path == "-" { "/dev/stdin".as_ref() } else { path };
    Some(dir.join(path)).filter(|joined| joined.exists()).unwrap_or(absent.to_owned())
}

pub(crate) fn read_patch(dir: &Path, path: &Path) -> Result<Vec<u8>> {
    let problem = |cause: String, hint: &str| {
        Error::new(format!("cannot read the patch {}", path.display())).cause(cause).hint(hint)
    };
    let source = find(dir, path);
    let mut bytes = Vec::new();
    let read = std::fs::File::open(source).and_then(|file| file.take(LONGEST_PATCH + 1).read_to_end(&mut bytes));
    match read.map_err(|cause| problem(cause.to_string(), "check the path"))? as u64 {
        ..=LONGEST_PATCH if bytes.starts_with(b"\xFF\xFE") => {
            Err(problem("it is UTF-16, as PowerShell's `>` writes".into(), "write it with `git diff --output=FILE`"))
        }
        ..=LONGEST_PATCH => Ok(bytes),
        _ => Err(problem("it is longer than 256 MiB".into(), "leave generated and binary files out of it")),
    }
}

pub(crate) fn description(dir: &Path, text: &Option<String>, issue: &Option<PathBuf>, most: u64) -> Result<String> {
    let issue = issue.as_ref().map(|path| read_text("issue", &find(dir, path), most)).transpose()?;
    Ok(text.iter().cloned().chain(issue).collect::<Vec<_>>().join("\n\n").trim().to_owned())
}

fn waiver(text: &str) -> Result<(String, String), String> {
    let parts = text.split_once('=').map(|(id, reason)| (id.trim().to_owned(), reason.trim().to_owned()));
    parts
        .filter(|(_, reason)| !reason.is_empty())
        .ok_or("expected a finding's id, `=` and the reason for clearing it".into())
}

pub(crate) fn read_spec(dir: &Path, path: &Path) -> Result<String> {
    read_text("spec", &find(dir, path), LONGEST_ISSUE)
}

fn read_text(what: &str, path: &Path, most: u64) -> Result<String> {
    let problem = |cause: String, hint: &str| {
        Error::new(format!("cannot read the {what} {}", path.display())).cause(cause).hint(hint)
    };
    let mut text = String::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(most + 1).read_to_string(&mut text));
    if read.map_err(|cause| problem(cause.to_string(), "name a text file, saved as UTF-8"))? as u64 > most {
        return Err(problem(
            format!("it is longer than {:.0}", bytesize::ByteSize(most)),
            "shorten it to what describes the task",
        ));
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

pub(crate) fn seconds(text: &str) -> Result<Duration, String> {
    match text.trim().trim_end_matches('s').parse() {
        Ok(seconds @ 0.001..=1e7) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("expected a number of seconds, above 0 and up to ten million".into()),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use clap::error::ErrorKind;
    use clap::{CommandFactory, Parser};

    use super::Args;

    /// Parses each line of `text` that starts with `switchback `, and returns how many there were.
    fn parse_examples(text: &str) -> usize {
        let text = text.replace("\\\n", " ");
        let examples: Vec<_> = text.lines().map(str::trim).filter(|line| line.starts_with("switchback ")).collect();
        for example in &examples {
            let words = shlex::split(example).unwrap_or_else(|| panic!("`{example}` has an open quote"));
            let command = words.into_iter().take_while(|word| !["|", ">", "<", "&&", "||"].contains(&word.as_str()));
            if let Err(error) = Args::try_parse_from(command) {
                assert!(
                    matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion),
                    "{example}\n{error}"
                );
            }
        }
        examples.len()
    }

    #[test]
    fn every_example_in_the_help_parses() {
        let top = Args::command();
        let helps = top.get_subcommands().chain([&top]).filter_map(|command| command.get_after_help());
        assert!(helps.map(|help| parse_examples(&help.to_string())).sum::<usize>() > 0);
    }

    #[test]
    fn every_example_in_the_manual_parses() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        let pages = root.join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
        let mut count = 0;
        for page in pages.chain([root.join("README.md")]) {
            for block in fs::read_to_string(page).unwrap().split("```sh\n").skip(1) {
                count += parse_examples(block.split("```").next().unwrap());
            }
        }
        assert!(count > 0);
    }
}

//! The commands, in the order in which `--help` lists them.

use std::path::PathBuf;

use super::{ExecArgs, FixArgs, RunArg, VerifyArgs};
use crate::architecture::{CheckArgs, DriftArgs};
use crate::batch::BatchArgs;
use crate::healing::HealArgs;
use crate::reading::{LocateArgs, MapArgs, RenameArgs, SymbolArgs};
use crate::running::{BuildArgs, ResumeArgs, RulingArgs};
use crate::serving::ServeArgs;
use crate::setting_up::InitArgs;

#[derive(clap::Subcommand)]
pub(crate) enum Subcommands {
    /// Find and try the test suites, and write switchback.toml
    #[command(after_help = "Examples:
  switchback init
  switchback init -- make test")]
    Init(InitArgs),
    /// Mend failing tests
    #[command(after_help = "Examples:
  switchback fix
  switchback fix --apply -- uv run pytest tests/unit
  switchback fix --model anthropic/claude-sonnet-4-5 --max-calls 10
  switchback fix --model openai/local --base-url http://127.0.0.1:8080/v1
  switchback fix --issue bug.md --model openai/gpt-5-mini --model openai/gpt-5 --max-cost 0.50
  switchback fix --agent 'aider --yes-always --message-file \"$SWITCHBACK_TASK_FILE\"' --max-calls 4")]
    Fix(Box<FixArgs>),
    /// Build a spec in verified checkpoints, one commit each
    Build(Box<BuildArgs>),
    /// Find the commit that turned CI red, and leave a branch that mends it
    Heal(Box<HealArgs>),
    /// Judge a change: the work tree against its base, or a patch
    Verify(Box<VerifyArgs>),
    /// Judge a change with no test run: layers, cycles, budgets, secrets, dependencies and plug-ins
    Check(Box<CheckArgs>),
    /// Show how erosion, clones, breaches and cycles went over a range of commits
    Drift(DriftArgs),
    /// List the judge's gates, what each catches, and what none does
    #[command(after_help = "Example:
  switchback gates")]
    Gates,
    /// Rank the places that likely need a change, from an issue, a trace, a log or the failing tests
    Locate(Box<LocateArgs>),
    /// Print the definitions that matter most, within a budget of tokens
    Map(MapArgs),
    /// Show a symbol's source, definition, references or callers
    #[command(after_help = "Examples:
  switchback symbol Parser.parse
  switchback symbol src/parser.py:120")]
    Symbol(SymbolArgs),
    /// Print the patch that renames a symbol in every file
    #[command(after_help = "Example:
  switchback rename Parser.parse read")]
    Rename(RenameArgs),
    /// Fix many tasks from a file of JSON Lines, each in a clone of its own
    Batch(Box<BatchArgs>),
    /// Serve agents, editors or policies, on standard input and output
    Serve(Box<ServeArgs>),
    /// Run a command in a throw-away view of the work tree
    Exec(ExecArgs),
    /// List this repository's runs, newest first
    #[command(after_help = "Example:
  switchback runs")]
    Runs,
    /// Show what a run found
    #[command(after_help = "Examples:
  switchback show
  switchback show 3fa")]
    Show(RunArg),
    /// Print a run's patch
    #[command(after_help = "Example:
  switchback diff 3fa > fix.patch")]
    Diff(RunArg),
    /// Write a run's patch into the work tree, merged with what has changed since
    #[command(after_help = "Examples:
  switchback apply
  switchback apply 3fa")]
    Apply(RunArg),
    /// Go on with a run that is waiting, was stopped, or has spent its budget
    #[command(after_help = "Examples:
  switchback resume
  switchback resume 3fa --time 1200 --max-calls 100")]
    Resume(ResumeArgs),
    /// Approve what a run is waiting for, or answer its question
    #[command(after_help = "Example:
  switchback approve --resume")]
    Approve(RulingArgs),
    /// Reject what a run is waiting for
    #[command(after_help = "Example:
  switchback reject --reason 'keep the old signature' --resume")]
    Reject(RulingArgs),
    /// Write a run as one HTML file: its search tree, requests, time and cost
    #[command(after_help = "Examples:
  switchback report
  switchback report 3fa --out report.html")]
    Report {
        #[command(flatten)]
        which: RunArg,
        /// The file to write [default: kept with the run]
        #[arg(short, long, visible_alias = "output", value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Say who or what proposed, checked and approved each change of a run, and verify its log
    #[command(after_help = "Examples:
  switchback audit
  switchback --json audit 3fa --expect 9c1e07b2d4a85f36 > audit.json")]
    Audit {
        #[command(flatten)]
        which: RunArg,
        /// Fail unless the log has this hash, as kept from an earlier audit or in a commit's last line
        #[arg(long, value_name = "HASH", value_parser = hash)]
        expect: Option<String>,
    },
    /// Replay recorded runs under each policy and value function, with no worker and no sandbox
    #[command(after_help = "Example:
  switchback score --max-calls 8")]
    Score {
        /// Ids of runs, or their starts [default: all of this repository's]
        runs: Vec<String>,
        /// The most worker calls for each problem
        #[arg(long, value_name = "N", default_value = "50", value_parser = clap::value_parser!(u16))]
        max_calls: u16,
    },
    /// Try the sandbox and this project's tests, and say what is wrong or missing
    #[command(after_help = "Example:
  switchback doctor")]
    Doctor {
        /// The test command [default: from switchback.toml, or detected]
        #[arg(last = true, value_name = "COMMAND")]
        command: Vec<String>,
    },
    /// Let this project's switchback.toml, as it now is, name workers and pass your keys to tests
    #[command(after_help = "Examples:
  switchback trust
  switchback trust --revoke")]
    Trust {
        /// Trust no version of it any longer
        #[arg(long)]
        revoke: bool,
    },
    /// Remove the cached copies and builds that no run is using
    #[command(after_help = "Example:
  switchback gc --keep-runs 20")]
    Gc {
        /// Also forget this repository's runs, except the newest N
        #[arg(long, value_name = "N")]
        keep_runs: Option<usize>,
    },
    /// Print the JSON Schema of switchback.toml
    #[command(after_help = "Example:
  switchback schema > switchback.schema.json")]
    Schema,
    /// Print the completions for a shell
    #[command(after_help = "Examples:
  switchback completions bash > ~/.local/share/bash-completion/completions/switchback
  switchback completions fish > ~/.config/fish/completions/switchback.fish")]
    Completions {
        #[arg(value_enum, ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Print the manual page
    #[command(after_help = "Example:
  switchback man | man --local-file -")]
    Man,
}

fn hash(text: &str) -> Result<String, &'static str> {
    let is_hash = text.trim().len() >= 16 && text.trim().chars().all(|it| it.is_ascii_hexdigit());
    is_hash.then(|| text.into()).ok_or("expected at least 16 hexadecimal digits")
}

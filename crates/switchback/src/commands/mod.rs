//! The commands, in the order in which `--help` lists them. Each has a file of its own.

mod apparmor;
mod apply;
mod audit;
mod batch;
mod build;
mod check;
mod compare;
mod completions;
mod connect;
mod decide;
mod diff;
mod doctor;
mod drift;
mod exec;
mod fix;
mod gates;
mod gc;
mod heal;
mod init;
mod locate;
mod man;
mod map;
mod rename;
mod report;
mod resume;
mod runs;
mod schema;
mod score;
mod serve;
mod show;
mod symbol;
mod trust;
mod verify;

use switchback_workflows::Result;

use crate::CommandOutput;
use crate::args::{Args, FixArgs, RunArg};

#[derive(clap::Subcommand)]
pub(crate) enum Subcommands {
    /// Find and try the test suites, and write switchback.toml
    #[command(after_help = "Examples:
  switchback init
  switchback init -- make test")]
    Init(init::InitArgs),
    /// Mend failing tests
    #[command(after_help = "Examples:
  switchback fix
  switchback fix --apply -- uv run pytest tests/unit
  switchback fix --model anthropic/claude-sonnet-5-5 --max-calls 10
  switchback fix --model openai/local --base-url http://127.0.0.1:8080/v1
  switchback fix --issue bug.md --model openai/gpt-6-luna --model openai/gpt-6.2-sol --max-cost 0.50
  switchback fix --agent 'aider --yes-always --message-file \"$SWITCHBACK_TASK_FILE\"' --max-calls 4")]
    Fix(Box<FixArgs>),
    /// Build a spec in verified checkpoints, one commit each
    Build(Box<build::BuildArgs>),
    /// Find the commit that turned CI red, and leave a branch that mends it
    Heal(Box<heal::HealArgs>),
    /// Judge a change: the work tree against its base, or a patch
    Verify(Box<verify::VerifyArgs>),
    /// Judge several patches, show where they behave differently, and name the best
    Compare(compare::CompareArgs),
    /// Judge a change with no test run: layers, cycles, budgets, secrets, dependencies and plug-ins
    Check(Box<check::CheckArgs>),
    /// Show how erosion, clones, breaches and cycles went over a range of commits
    Drift(drift::DriftArgs),
    /// List the judge's gates, what each catches, and what none does
    #[command(after_help = "Example:
  switchback gates")]
    Gates,
    /// Rank the places that likely need a change, from an issue, a trace, a log or the failing tests
    Locate(Box<locate::LocateArgs>),
    /// Print the definitions that matter most, within a budget of tokens
    Map(map::MapArgs),
    /// Show a symbol's source, definition, references or callers
    #[command(after_help = "Examples:
  switchback symbol source Parser.parse
  switchback symbol callers src/parser.py:120")]
    Symbol(symbol::SymbolArgs),
    /// Print the patch that renames a symbol in every file
    #[command(after_help = "Example:
  switchback rename Parser.parse read")]
    Rename(rename::RenameArgs),
    /// Fix many tasks from a file of JSON Lines, each in a clone of its own
    Batch(Box<batch::BatchArgs>),
    /// Serve agents, editors or policies, on standard input and output
    Serve(Box<serve::ServeArgs>),
    /// Give a coding agent switchback's MCP server, and a stop hook that runs `verify`
    #[command(after_help = "Examples:
  switchback connect claude
  switchback connect codex
  switchback connect cursor")]
    Connect(connect::AgentArg),
    /// Answer a coding agent's stop event, on standard input, with what `verify` finds
    #[command(after_help = "Example:
  switchback hook claude < event.json")]
    Hook(connect::AgentArg),
    /// Run a command in a throw-away view of the work tree
    Exec(exec::ExecArgs),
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
    Resume(resume::ResumeArgs),
    /// Approve what a run is waiting for, or answer its question
    #[command(after_help = "Example:
  switchback approve --resume")]
    Approve(decide::RulingArgs),
    /// Reject what a run is waiting for
    #[command(after_help = "Example:
  switchback reject --reason 'keep the old signature' --resume")]
    Reject(decide::RulingArgs),
    /// Write a run as one HTML file: its search tree, requests, time and cost
    #[command(after_help = "Examples:
  switchback report
  switchback report 3fa --out report.html")]
    Report(report::ReportArgs),
    /// Say who or what proposed, checked and approved each change of a run, and verify its log
    #[command(after_help = "Examples:
  switchback audit
  switchback --json audit 3fa --expect 9c1e07b2d4a85f36 > audit.json")]
    Audit(audit::AuditArgs),
    /// Replay recorded runs under each policy and value function, with no worker and no sandbox
    #[command(after_help = "Example:
  switchback score --max-calls 8")]
    Score(score::ScoreArgs),
    /// Try the sandbox and this project's tests, and say what is wrong or missing
    #[command(after_help = "Examples:
  switchback doctor
  switchback doctor --report")]
    Doctor(doctor::DoctorArgs),
    /// Print a script that lets this program use the fast sandbox on Ubuntu 24.04 and later
    #[command(after_help = "Example:
  switchback apparmor | sudo sh")]
    Apparmor,
    /// Let this project's switchback.toml, as it now is, name workers and pass your keys to tests
    #[command(after_help = "Examples:
  switchback trust
  switchback trust --revoke")]
    Trust(trust::TrustArgs),
    /// Remove the cached copies and builds that no run is using
    #[command(after_help = "Example:
  switchback gc --keep-runs 20")]
    Gc(gc::GcArgs),
    /// Print the JSON Schema of switchback.toml
    #[command(after_help = "Example:
  switchback schema > switchback.schema.json")]
    Schema,
    /// Print the completions for a shell
    #[command(after_help = "Examples:
  switchback completions bash > ~/.local/share/bash-completion/completions/switchback
  switchback completions fish > ~/.config/fish/completions/switchback.fish")]
    Completions(completions::CompletionsArgs),
    /// Print the manual page
    #[command(after_help = "Example:
  switchback man | man --local-file -")]
    Man,
}

impl Subcommands {
    pub(crate) fn run(&self, args: &Args) -> Result<CommandOutput> {
        let workspace = &args.workspace()?;
        if self.uses_guarded_settings() {
            trust::warn_of_untrusted(workspace, args);
        }
        match self {
            Self::Init(command) => command.run(workspace, args),
            Self::Fix(command) => command.run(workspace, args),
            Self::Build(command) => command.run(workspace, args),
            Self::Heal(command) => command.run(workspace, args),
            Self::Verify(command) => command.run(workspace, args),
            Self::Compare(command) => command.run(workspace, args),
            Self::Check(command) => command.run(workspace, args),
            Self::Drift(command) => command.run(workspace, args),
            Self::Locate(command) => command.run(workspace, args),
            Self::Map(command) => command.run(workspace, args),
            Self::Symbol(command) => command.run(workspace, args),
            Self::Rename(command) => command.run(workspace, args),
            Self::Batch(command) => command.run(workspace, args),
            Self::Serve(command) => command.run(workspace, args),
            Self::Exec(command) => command.run(workspace, args),
            Self::Resume(command) => command.run(workspace, args),
            Self::Report(command) => command.run(workspace, args),
            Self::Doctor(command) => command.run(workspace, args),
            Self::Audit(command) => command.run(workspace),
            Self::Score(command) => command.run(workspace),
            Self::Trust(command) => command.run(workspace),
            Self::Gc(command) => command.run(workspace),
            Self::Approve(command) => command.run(workspace, args, true),
            Self::Reject(command) => command.run(workspace, args, false),
            Self::Show(which) => show::run(which, workspace, args),
            Self::Diff(which) => diff::run(which, workspace, args),
            Self::Apply(which) => apply::run(which, workspace),
            Self::Connect(agent) => agent.connect(workspace),
            Self::Hook(agent) => agent.hook(workspace),
            Self::Apparmor => apparmor::run(),
            Self::Runs => runs::run(workspace),
            Self::Gates => Ok(gates::run()),
            Self::Schema => Ok(schema::run()),
            Self::Completions(command) => command.run(),
            Self::Man => man::run(),
        }
    }

    /// Whether the command may call a worker or run a test, and so is affected if an untrusted file's settings are
    /// ignored.
    fn uses_guarded_settings(&self) -> bool {
        matches!(
            self,
            Self::Fix(_)
                | Self::Build(_)
                | Self::Heal(_)
                | Self::Batch(_)
                | Self::Serve(_)
                | Self::Verify(_)
                | Self::Compare(_)
                | Self::Resume(_)
                | Self::Locate(_)
                | Self::Exec(_)
                | Self::Doctor(_)
        )
    }
}

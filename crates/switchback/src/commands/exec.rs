//! `switchback exec`.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;
use switchback_workflows::{ExecOptions, Result, Workspace, exec};

use crate::args::{Args, read_patch, seconds};
use crate::terminal::{self};
use crate::{CommandOutput, on_interrupt};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  switchback exec -- pytest -x
  switchback exec --patch idea.diff --timeout 60 -- cargo test

Exit status: the command's own; 124 after a time limit, 137 after another limit.")]
pub(crate) struct ExecArgs {
    /// Apply this patch to the view first
    #[arg(long, value_name = "FILE")]
    patch: Option<PathBuf>,
    /// Wall time for the command [default: 3600]
    #[arg(long, value_name = "SECS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// CPU time for the command and all that it starts
    #[arg(long, value_name = "SECS", value_parser = seconds)]
    cpu_time: Option<Duration>,
    /// Memory for the command and all that it starts, such as 512M [default: 4GiB]
    #[arg(long, value_name = "SIZE")]
    memory: Option<bytesize::ByteSize>,
    /// Pass this variable although it looks secret; may be repeated
    #[arg(long, value_name = "NAME")]
    pass_env: Vec<String>,
    /// Show this file or folder as empty; may be repeated
    #[arg(long, value_name = "PATH")]
    hide: Vec<PathBuf>,
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl ExecArgs {
    pub(crate) fn run(&self, workspace: &Workspace, args: &Args) -> Result<CommandOutput> {
        let mut out = Vec::new();
        let mut err = Vec::new();
        let mut stdout = terminal::Stdout;
        let mut stderr = std::io::stderr();
        let streams: [&mut (dyn Write + Send); 2] =
            if args.json { [&mut out, &mut err] } else { [&mut stdout, &mut stderr] };
        let executed = exec(workspace, &self.resolve(&args.dir)?, streams, &on_interrupt()?)?;
        for note in executed.notes.iter() {
            terminal::print_stderr(&format!("switchback: {}\n", terminal::escape_control(note)));
        }
        let mut json = json!(executed);
        json["stdout"] = String::from_utf8_lossy(&out).into();
        json["stderr"] = String::from_utf8_lossy(&err).into();
        Ok(CommandOutput { json, text: Vec::new(), status: executed.exit_code })
    }

    fn resolve(&self, dir: &Path) -> Result<ExecOptions> {
        let mut options = ExecOptions::default();
        options.command = self.command.clone();
        options.patch = self.patch.as_ref().map(|path| read_patch(dir, path)).transpose()?;
        options.timeout = self.timeout;
        options.cpu_time = self.cpu_time;
        options.memory = self.memory.map(|size| size.as_u64());
        options.hidden = self.hide.clone();
        options.pass_env = self.pass_env.clone();
        Ok(options)
    }
}

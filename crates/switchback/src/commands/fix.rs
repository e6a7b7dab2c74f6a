//! `switchback fix`.

use switchback_workflows::{FixOptions, Result, Workspace, fix};

use crate::CommandOutput;
use crate::args::{Args, FixArgs};
use crate::running::drive_run;

impl FixArgs {
    pub(crate) fn run(&self, workspace: &Workspace, args: &Args) -> Result<CommandOutput> {
        let options = self.resolve(workspace, args, FixOptions::default().time.as_secs())?;
        drive_run(workspace, args, self.search.apply, &|cancel, progress| fix(workspace, &options, cancel, progress))
            .map(|ended| ended.output)
    }
}

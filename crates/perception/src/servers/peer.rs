//! A sandboxed process that speaks JSON-RPC. It runs in a view of the base for as long as its [`ServerProcess`] lives.

use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use switchback_cancel::Cancel;
use switchback_error::Context;
use switchback_rpc_client::{Framing, RpcClient};
use switchback_sandbox::{Command, ProcessEvent, Sandbox};
use switchback_state::State;

use crate::error::Result;

pub(crate) struct ServerProcess {
    /// The repository root, as the process sees it.
    pub(crate) root: PathBuf,
    pub(crate) client: RpcClient,
    stop: Cancel,
    keeper: Option<JoinHandle<()>>,
}

impl ServerProcess {
    pub(crate) fn start(
        sandbox: &Arc<Sandbox>,
        base: &State,
        argv: &[String],
        env: &'static [(&str, &str)],
        framing: Framing,
    ) -> Result<Self> {
        let (client, streams) =
            RpcClient::open(framing, &tempfile::tempfile().context("cannot make a temporary file")?)?;
        let stop = Cancel::default();
        let (tell, told) = mpsc::channel();
        let sandbox = sandbox.clone();
        let base = base.clone();
        let argv = argv.to_vec();
        let cancel = stop.clone();
        let keeper = thread::spawn(move || {
            let keep = || -> Result<()> {
                let mut view = sandbox.view(&base, None)?;
                let root = view.root().to_owned();
                let project = &base.base().project;
                let dir = root.join(project.relative(&project.dir).unwrap_or_default());
                let command = Command::new(argv, dir.components().as_path());
                let command = env.iter().fold(command, |command, (name, value)| command.env(name, value));
                let mut process = view.start_on(&command, streams, &cancel)?;
                let _ = tell.send(Ok(root));
                while !matches!(process.next()?, ProcessEvent::Ended(_)) {}
                Ok(())
            };
            let _ = keep().map_err(|error| tell.send(Err(error)));
        });
        let root = told.recv().context("the sandbox broke")??;
        Ok(Self { root, client, stop, keeper: Some(keeper) })
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        self.stop.cancel();
        self.keeper.take().map(JoinHandle::join);
    }
}

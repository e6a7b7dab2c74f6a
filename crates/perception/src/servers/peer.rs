//! A contained process that speaks JSON-RPC, and runs in a view of the base for as long as its [`Peer`] lives.

use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use switchback_events::{Cancel, Context, Result};
use switchback_sandbox::{Command, Dialogue, Framing, Progress, Sandbox};
use switchback_state::State;

pub(crate) struct Peer {
    /// Where the process finds the repository.
    pub(crate) root: PathBuf,
    pub(crate) dialogue: Dialogue,
    stop: Cancel,
    keeper: Option<JoinHandle<()>>,
}

impl Peer {
    pub(crate) fn start(sandbox: &Arc<Sandbox>, base: &State, argv: &[String], framing: Framing) -> Result<Self> {
        let (dialogue, streams) =
            Dialogue::open(framing, &tempfile::tempfile().context("cannot make a temporary file")?)?;
        let (stop, (tell, told)) = (Cancel::default(), mpsc::channel());
        let (sandbox, base, argv, cancel) = (sandbox.clone(), base.clone(), argv.to_vec(), stop.clone());
        let keeper = thread::spawn(move || {
            let keep = || -> Result<()> {
                let mut view = sandbox.view(&base, None)?;
                let (root, project) = (view.root().to_owned(), &base.base().project);
                let dir = root.join(project.relative(&project.dir).unwrap_or_default());
                let command = Command::new(argv, dir.components().as_path())
                    .env("CARGO_NET_OFFLINE", "true")
                    .env("GOPROXY", "off");
                let mut process = view.start_on(&command, streams, &cancel)?;
                let _ = tell.send(Ok(root));
                while !matches!(process.next()?, Progress::Ended(_)) {}
                Ok(())
            };
            let _ = keep().map_err(|error| tell.send(Err(error)));
        });
        let root = told.recv().context("the sandbox broke")??;
        Ok(Self { root, dialogue, stop, keeper: Some(keeper) })
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.stop.cancel();
        self.keeper.take().map(JoinHandle::join);
    }
}

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use switchback_cancel::Cancel;
use switchback_error::Context;

use crate::cell::Cell;
use crate::error::Result;
use crate::process::Launch;
use crate::protocol::WardenSetup;
use crate::{Command, Exit, Limit, Output, Process, ProcessEvent};

/// The most bytes that an unconfined command may print on each stream.
const MOST: u64 = 4 << 20;

/// Runs one of the user's programs outside the sandbox, with the user's whole environment. Its descendants are still
/// killed when it exits, at the timeout, or when switchback exits. Returns its exit and standard output, and then its
/// standard error.
pub fn run_unconfined(command: &Command, input: &[u8], timeout: Duration, cancel: &Cancel) -> Result<(Output, String)> {
    // Use files rather than pipes, so that the program cannot block whatever order it reads and writes in.
    let streams = || -> io::Result<_> {
        let mut stdin = tempfile::tempfile()?;
        let stdout = tempfile::tempfile()?;
        let stderr = tempfile::tempfile()?;
        stdin.write_all(input)?;
        stdin.rewind()?;
        Ok(([stdin.into(), stdout.try_clone()?.into(), stderr.try_clone()?.into()], [stdout, stderr]))
    };
    let (stdio, outputs) = streams().context("cannot make a temporary file")?;
    let size = |file: &File| file.metadata().map_or(0, |metadata| metadata.len());
    let env: Vec<_> = std::env::vars_os().collect();
    let launch = Launch { env: &env, view_env: Vec::new(), output_limit: MOST, cancel };
    let mut cell = Cell::start(&WardenSetup::Unconfined, None, None)?;
    let mut process = Process::start(&mut cell, command, Some(stdio), &launch)?;
    let deadline = Cancel::default().after(timeout);
    let exit = loop {
        let progress = process.next()?;
        let flooded = outputs.iter().any(|file| size(file) > MOST);
        match progress {
            _ if flooded => break Exit::Limit(Limit::Output),
            ProcessEvent::Ended(exit) => break exit,
            _ if deadline.is_cancelled() => break Exit::Limit(Limit::WallTime),
            _ => {}
        }
    };
    drop(process);
    let [text, errors] = outputs.map(|file| {
        let mut bytes = vec![0; size(&file).min(MOST) as usize];
        file.read_exact_at(&mut bytes, 0).map(|()| String::from_utf8_lossy(&bytes).into_owned()).unwrap_or_default()
    });
    Ok((Output { exit, text }, errors))
}

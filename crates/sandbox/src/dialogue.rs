//! An exchange of lines with a program that a test command starts, and whose standard streams are therefore not ours.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::cell::named_pipe;

/// The longest reply, in bytes. A program that sends more is never heard again.
const LONGEST_LINE: usize = 16 << 20;

/// Two named pipes in [`Dialogue::FOLDER`]: the program reads `requests` and writes `replies`.
pub struct Dialogue {
    requests: File,
    replies: File,
    unsent: Vec<u8>,
    received: Vec<u8>,
    /// Where the program finds the top of the repository.
    pub root: String,
}

impl Dialogue {
    /// The name of the pipes' folder in [`crate::View::channel_dir`].
    pub const FOLDER: &str = "dialogue";

    pub(crate) fn open(dir: &Path, root: String) -> io::Result<Self> {
        let pipe = |name: &str| {
            // An earlier dialogue in this folder may have left lines unread.
            let _ = fs::remove_file(dir.join(name));
            named_pipe(&dir.join(name))
        };
        Ok(Self {
            requests: pipe("requests")?,
            replies: pipe("replies")?,
            unsent: Vec::new(),
            received: Vec::new(),
            root,
        })
    }

    /// Sends a line without waiting. What the pipe cannot take yet is sent by [`Dialogue::receive`].
    pub fn send(&mut self, line: &str) {
        self.unsent.extend(line.bytes().chain([b'\n']));
        self.write_some();
    }

    /// Waits briefly for a line. `None` if no whole one has come yet.
    pub fn receive(&mut self) -> Option<String> {
        if !self.received.contains(&b'\n') {
            let wants_to_write = if self.unsent.is_empty() { PollFlags::empty() } else { PollFlags::OUT };
            let mut pipes = [PollFd::new(&self.replies, PollFlags::IN), PollFd::new(&self.requests, wants_to_write)];
            // A signal that ends the wait early does no harm.
            let _ = poll(&mut pipes, Some(&Timespec { tv_sec: 0, tv_nsec: 20_000_000 }));
            self.write_some();
            // The read ends with an error once the pipe is empty, and keeps what came before.
            let room = LONGEST_LINE.saturating_sub(self.received.len());
            let _ = (&self.replies).take(room as u64).read_to_end(&mut self.received);
        }
        let end = self.received.iter().position(|byte| *byte == b'\n')?;
        let line: Vec<_> = self.received.drain(..=end).take(end).collect();
        Some(String::from_utf8_lossy(&line).into_owned())
    }

    fn write_some(&mut self) {
        if !self.unsent.is_empty() {
            let written = self.requests.write(&self.unsent).unwrap_or(0);
            self.unsent.drain(..written);
        }
    }
}

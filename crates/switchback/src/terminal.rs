//! Terminal output: colours where they are wanted, and no control sequences from untrusted text.

use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;

use anstream::{AutoStream, ColorChoice};
use anstyle::Style;
pub(crate) use switchback_text::escape_control;
use switchback_workflows::Cancel;

/// The first error from writing to standard output.
static FAILURE: OnceLock<String> = OnceLock::new();

/// Standard output. A write that fails is remembered for [`failure`].
pub(crate) struct Stdout;

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::stdout().write(bytes).inspect_err(remember)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush().inspect_err(remember)
    }
}

/// Records a write error. A closed pipe does not count: if nobody reads the output any more, nothing is lost.
fn remember(error: &io::Error) {
    if !matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::Interrupted) {
        FAILURE.get_or_init(|| error.to_string());
    }
}

/// Records the outcome of a write to standard output that did not go through [`Stdout`].
pub(crate) fn note_failure(outcome: io::Result<()>) {
    if let Err(error) = outcome {
        remember(&error);
    }
}

pub(crate) fn failure() -> Option<&'static str> {
    FAILURE.get().map(String::as_str)
}

/// Writes to standard output.
pub(crate) fn print_stdout(bytes: &[u8]) {
    note_failure(io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()));
}

/// Writes to standard error, without colours if they are not wanted there.
pub(crate) fn print_stderr(text: &str) {
    let _ = anstream::stderr().write_all(text.as_bytes());
}

/// Asks `question`, and returns the line that the person types. `None` if it is empty, or if they interrupt.
pub(crate) fn prompt(question: &str, cancel: &Cancel) -> Option<String> {
    print_stdout(question.as_bytes());
    // Read on another thread, since a signal does not interrupt a read.
    let reader = std::thread::spawn(|| std::io::stdin().lines().next()?.ok());
    while !reader.is_finished() {
        (!cancel.is_cancelled()).then(|| cancel.sleep(std::time::Duration::from_millis(20)))?;
    }
    reader.join().ok()?.map(|line| line.trim().to_owned()).filter(|line| !line.is_empty())
}

pub(crate) fn is_interactive() -> bool {
    std::io::stdout().is_terminal()
}

/// Escapes the control characters in `text`, and applies `style` if standard output supports colours.
pub(crate) fn paint(style: Style, text: &str) -> String {
    let style = if AutoStream::choice(&std::io::stdout()) == ColorChoice::Never { Style::new() } else { style };
    format!("{style}{}{style:#}", escape_control(text))
}

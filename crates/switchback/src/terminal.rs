//! Writing to people: colours where they are wanted, and nothing that a terminal would obey.

use std::io::{IsTerminal, Write};

use anstream::{AutoStream, ColorChoice};
use anstyle::Style;
pub(crate) use switchback_events::text::harmless;
use switchback_workflows::Cancel;

/// Writes to standard output. If nobody reads it any more, there is nobody to tell.
pub(crate) fn say(bytes: &[u8]) {
    let _ = std::io::stdout().write_all(bytes).and_then(|()| std::io::stdout().flush());
}

/// Writes to standard error, without colours if they are not wanted there.
pub(crate) fn complain(text: &str) {
    let _ = anstream::stderr().write_all(text.as_bytes());
}

/// The line that a person types. `None` if it is empty, or if they interrupt.
pub(crate) fn prompt(question: &str, cancel: &Cancel) -> Option<String> {
    say(question.as_bytes());
    // A signal does not end a read.
    let reader = std::thread::spawn(|| std::io::stdin().lines().next()?.ok());
    while !reader.is_finished() {
        (!cancel.is_cancelled()).then(|| cancel.sleep(std::time::Duration::from_millis(20)))?;
    }
    reader.join().ok()?.map(|it| it.trim().to_owned()).filter(|it| !it.is_empty())
}

pub(crate) fn is_interactive() -> bool {
    std::io::stdout().is_terminal()
}

/// `text` made harmless, and in `style` if standard output takes colours.
pub(crate) fn paint(style: Style, text: &str) -> String {
    let style = if AutoStream::choice(&std::io::stdout()) == ColorChoice::Never { Style::new() } else { style };
    format!("{style}{}{style:#}", harmless(text))
}

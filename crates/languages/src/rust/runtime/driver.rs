// Calls the probed functions on request, by way of the module `calls`, which is generated for each file.

use self::std::fs::{File, OpenOptions};
use self::std::io::{BufRead, BufReader, Read};
use self::std::process::{Command, Stdio};
use self::std::sync::mpsc::{self, RecvTimeoutError};
use self::std::time::Duration;

const TIME_FOR_CALL: Duration = Duration::from_millis(1500);
/// An exit status that the project's own code is unlikely to use.
const NO_MORE_REQUESTS: i32 = 93;

std::thread_local! {
    // Whether the last panic was one that the project's code asks for.
    static IS_DELIBERATE: Cell<bool> = Cell::new(false);
}

/// A child does the work, so that a crash costs one answer.
#[test]
fn switchback_driver() -> std::io::Result<()> {
    let folder = match std::env::var_os("SWITCHBACK_DRIVER") {
        Some(folder) if std::env::var("SWITCHBACK_DRIVER_FILE").as_deref() == Ok(calls::FILE) => PathBuf::from(folder),
        _ => return Ok(()),
    };
    let printed = std::env::temp_dir().join("switchback-printed");
    if let Ok(greeting) = std::env::var("SWITCHBACK_GREETING") {
        serve(&folder, &printed, &greeting).ok();
        std::process::exit(NO_MORE_REQUESTS);
    }
    let mut greeting = "ready";
    loop {
        let mut child = Command::new(std::env::current_exe()?);
        child.args(&["switchback_driver", "--nocapture", "--test-threads=1"]).env("SWITCHBACK_GREETING", greeting);
        if child.stdout(File::create(&printed)?).stderr(Stdio::null()).status()?.code() == Some(NO_MORE_REQUESTS) {
            return Ok(());
        }
        greeting = "stuck";
    }
}

fn serve(folder: &Path, printed: &Path, greeting: &str) -> std::io::Result<()> {
    let mut replies = OpenOptions::new().write(true).open(folder.join("replies"))?;
    let requests = BufReader::new(File::open(folder.join("requests"))?);
    let mut printed = File::open(printed)?;
    std::panic::set_hook(Box::new(|panic| {
        let is_deliberate = panic.location().and_then(is_at_macro).unwrap_or(false);
        IS_DELIBERATE.with(|cell| cell.set(is_deliberate));
    }));
    let watchdog = start_watchdog();
    newly_printed(&mut printed);
    replies.write_all(std::format!("{}\n", greeting).as_bytes())?;
    let mut samples = 0;
    for request in requests.lines() {
        let request = request?;
        samples += usize::from(request.ends_with("sample"));
        watchdog.send(()).ok();
        let reply = answer(&request, samples, &mut printed).unwrap_or_else(|| "unfit".into());
        watchdog.send(()).ok();
        replies.write_all((reply + "\n").as_bytes())?;
    }
    Ok(())
}

/// Ends the process unless each message is soon followed by a second one.
fn start_watchdog() -> mpsc::Sender<()> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        while receiver.recv().is_ok() {
            if receiver.recv_timeout(TIME_FOR_CALL) == Err(RecvTimeoutError::Timeout) {
                std::process::exit(1);
            }
        }
    });
    sender
}

/// Whether the project has a macro such as `panic!` or `assert!` at a place, rather than an operator or an `unwrap`.
fn is_at_macro(place: &std::panic::Location<'_>) -> Option<bool> {
    let file = Some(Path::new(place.file())).filter(|file| file.is_relative())?;
    let folder = std::env::current_dir().ok()?;
    let source = folder.ancestors().find_map(|root| std::fs::read_to_string(root.join(file)).ok())?;
    let line = source.lines().nth((place.line() as usize).checked_sub(1)?)?;
    let rest: String = line.chars().skip((place.column() as usize).checked_sub(1)?).collect();
    let name = rest.split(|letter: char| !letter.is_alphanumeric() && !"_:".contains(letter)).next()?;
    Some(rest[name.len()..].starts_with('!') && name != "unreachable" && !name.starts_with("debug_"))
}

fn newly_printed(file: &mut File) -> String {
    let mut bytes = Vec::new();
    std::io::stdout().flush().and_then(|_| file.read_to_end(&mut bytes)).ok();
    bytes.truncate(4096);
    String::from_utf8_lossy(&bytes).into_owned()
}

/// How a call has ended, as the generated code reports it.
struct Outcome {
    has_started: bool,
    is_error: bool,
    result: Tokens,
    arguments: Tokens,
}

impl Outcome {
    /// Comes between building the arguments and the call.
    fn start(&mut self) {
        HAS_RUN.with(|has_run| has_run.borrow_mut().clear());
        self.has_started = true;
    }

    /// The result's tokens, if the call has returned `Ok`, or a value of any other type.
    fn result(&mut self, is_in_ok: bool, write: &dyn Fn(&mut Tokens)) {
        if is_in_ok {
            self.result.group("new", "Ok", write)
        } else {
            write(&mut self.result)
        }
    }

    /// Notes an `Err`. Its name is that of its variant or type, since how it is worded is not part of the outcome.
    fn error(&mut self, write: &dyn Fn(&mut Tokens)) {
        let mut tokens = Tokens::new(0);
        write(&mut tokens);
        let first = tokens.text.split(' ').next().unwrap_or("");
        let label = if first.starts_with('x') { first[1..].split(':').next() } else { first.split(':').nth(2) };
        let label = label.and_then(unhex).and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default();
        let name = label.split(|letter: char| !letter.is_alphanumeric() && !"_:".contains(letter)).next().unwrap_or("");
        // Some errors show themselves as a sentence.
        let rest = &label[name.len()..];
        let is_name = name.starts_with(char::is_uppercase) && (!rest.starts_with(' ') || rest.starts_with(" {"));
        self.result.string(if is_name { name } else { "Err" });
        self.is_error = true;
    }
}

fn answer(request: &str, turn: usize, printed: &mut File) -> Option<String> {
    let mut words = request.split_whitespace();
    let number = words.next()?.parse().ok()?;
    let input = Value::parse(&mut words)?;
    if input.token == "sample" {
        let mut tokens = Tokens::new(turn - 1);
        tokens.group("tuple", "", &|out| calls::sample(number, out));
        return Some(tokens.text).filter(|text| text.ends_with("] "));
    }
    let mut outcome =
        Outcome { has_started: false, is_error: false, result: Tokens::new(0), arguments: Tokens::new(0) };
    STEPS.with(|steps| steps.set(Some(0)));
    let ending = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| calls::call(number, &input, &mut outcome)));
    let printed = newly_printed(printed);
    let status = match ending {
        _ if !outcome.has_started => return None,
        _ if steps()? > MOST_STEPS => return Some("stuck".into()),
        Ok(_) if outcome.is_error => "rejected",
        Ok(_) => "returned",
        // The call is over, and showing what it has left has failed.
        Err(_) if !outcome.result.text.is_empty() => return None,
        Err(_) => {
            outcome.result.string("panic");
            if IS_DELIBERATE.with(Cell::get) {
                "rejected"
            } else {
                "failed"
            }
        }
    };
    // A result that cannot be seen would pass for the same on both sides.
    let is_unseen = outcome.result.text.trim_start_matches(&std::format!("[new:0:{} ", hex(b"Ok"))).starts_with('?');
    if is_unseen || outcome.result.is_too_large || outcome.arguments.is_too_large {
        return None;
    }
    let sites = HAS_RUN.with(|has_run| has_run.borrow().clone());
    let sites: Vec<_> = (0..sites.len()).filter(|site| sites[*site]).map(|site| site.to_string()).collect();
    let parts =
        std::format!("{}[tuple:0: {}] s{}", outcome.result.text, outcome.arguments.text, hex(printed.as_bytes()));
    Some(std::format!("{} {} [tuple:0: {} ]", status, sites.join(","), parts))
}

/// Wraps a result of any type, so that `split` can tell an `Err` from all else. It works as [`shown`] does.
fn returned<T>(value: &T) -> Fallible<'_, T> {
    Fallible(Infallible(value))
}

struct Fallible<'a, T>(Infallible<'a, T>);
struct Infallible<'a, T>(&'a T);

impl<'a, T> Deref for Fallible<'a, T> {
    type Target = Infallible<'a, T>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<'a, T, E> Fallible<'a, Result<T, E>> {
    /// The value, with whether it was in an `Ok`.
    fn split(&self) -> Result<(&'a T, bool), &'a E> {
        (self.0).0.as_ref().map(|value| (value, true))
    }
}

impl<'a, T> Infallible<'a, T> {
    fn split(&self) -> Result<(&'a T, bool), &'a ()> {
        Ok((self.0, false))
    }
}

/// What an iterator gives, which may have no end.
fn first_items<I: Iterator>(items: I) -> Vec<I::Item> {
    items.take(200).collect()
}

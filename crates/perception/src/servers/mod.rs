//! Language servers, started when first needed and sandboxed like any test. Each method returns `None` if no server can
//! answer, and [`LanguageServers::notes`] says why.

pub(crate) mod peer;
mod questions;
mod session;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use switchback_cancel::Cancel;
use switchback_error::Problem;
use switchback_events::RepoPath;
use switchback_languages::{LANGUAGES, Language, LanguageServer};
use switchback_rpc_client::Framing;
use switchback_sandbox::Sandbox;
use switchback_state::State;

use self::peer::ServerProcess;
use self::session::LspSession;
use crate::error::Result;
use crate::{NameSite, Navigation};

/// A server that has crashed or hung this many times is not started again.
const MOST_STARTS: usize = 3;
/// The most files that are opened so that a server which loads lazily does not miss them.
const MOST_OPENED: usize = 300;

#[derive(Clone, Default)]
pub struct ServerSettings {
    /// Commands that replace the usual servers, by language. An empty command turns the server off.
    pub commands: BTreeMap<String, Vec<String>>,
    /// The timeout for one request. The default is a minute.
    pub timeout: Option<Duration>,
}

pub struct LanguageServers {
    slots: Vec<Mutex<ServerSlot>>,
    sandbox: Arc<Sandbox>,
    base: State,
    timeout: Duration,
    cancel: Cancel,
    notes: Mutex<Vec<String>>,
}

struct ServerSlot {
    /// The commands that have not failed yet. The last one is tried next.
    commands: Vec<Vec<String>>,
    session: Option<LspSession>,
    starts: usize,
    /// Why there is no server, if there is none.
    trouble: Option<String>,
}

impl LanguageServers {
    pub fn new(sandbox: Arc<Sandbox>, base: &State, settings: &ServerSettings, cancel: &Cancel) -> Self {
        let project = &base.base().project;
        let own = [&project.dir, &project.root]
            .into_iter()
            .flat_map(|folder| ["node_modules/.bin", ".venv/bin"].map(|bin| folder.join(bin)));
        let path =
            std::env::join_paths(own.chain(std::env::var_os("PATH").iter().flat_map(std::env::split_paths))).ok();
        let slot = |(language, kind): (&Language, &LanguageServer)| {
            // rustup puts a `rust-analyzer` on the path even where it has none, so each one is tried.
            let programs = which::which_in_all(kind.command[0], path.as_ref(), &project.dir).into_iter().flatten();
            let command = |program: String| {
                [program].into_iter().chain(kind.command[1..].iter().map(|word| word.to_string())).collect()
            };
            let mut commands: Vec<Vec<_>> =
                programs.map(|program| command(program.to_string_lossy().into_owned())).collect();
            commands.reverse();
            let named = settings.commands.get(language.name);
            commands = named.map_or(commands, |named| vec![named.clone()]);
            commands.retain(|command| !command.is_empty());
            let trouble = named.is_none().then(|| format!("{} is not installed", kind.command[0]));
            Mutex::new(ServerSlot { commands, session: None, starts: 0, trouble })
        };
        let slots = with_servers().map(slot).collect();
        let timeout = settings.timeout.unwrap_or(Duration::from_secs(60));
        Self { slots, sandbox, base: base.clone(), timeout, cancel: cancel.clone(), notes: Mutex::default() }
    }

    /// Notes for the user about the servers that have been needed so far, one sentence each.
    pub fn notes(&self) -> Vec<String> {
        self.notes.lock().clone()
    }

    /// Returns the number of server starts, and the number of long tasks that the running servers have announced.
    pub fn effort(&self) -> (usize, usize) {
        let each = self
            .slots
            .iter()
            .map(Mutex::lock)
            .map(|slot| (slot.starts, slot.session.as_ref().map_or(0, LspSession::tasks)));
        each.fold((0, 0), |sum, counts| (sum.0 + counts.0, sum.1 + counts.1))
    }

    fn note(&self, note: String) {
        let mut notes = self.notes.lock();
        if !notes.contains(&note) && !self.cancel.is_cancelled() {
            notes.push(note);
        }
    }

    /// Calls `work` with the server for `path`, after syncing the server to `state`. If the server fails, it is
    /// restarted and `work` is retried.
    fn with<T>(
        &self,
        state: &State,
        path: &RepoPath,
        also: &[NameSite],
        work: &dyn Fn(&mut LspSession) -> Result<Option<T>>,
    ) -> Option<Navigation<T>> {
        let is_text = state.read(path).is_some_and(|bytes| str::from_utf8(&bytes).is_ok());
        let (language, _) = switchback_languages::Dialect::of(path).filter(|(_, it)| is_text && !it.is_component)?;
        let ((_, kind), slot) = with_servers().zip(&self.slots).find(|((served, _), _)| *served == language)?;
        let mut slot = slot.lock();
        while let Some(argv) = slot.commands.last().cloned().filter(|_| !self.cancel.is_cancelled()) {
            let name = argv[0].rsplit('/').next().unwrap_or_default();
            let session = slot.session.take().map(Ok).unwrap_or_else(|| {
                let peer = ServerProcess::start(&self.sandbox, &self.base, &argv, kind.env, Framing::Headers)?;
                LspSession::begin(peer, language, kind, name, &self.base, self.timeout, &self.cancel)
                    .inspect(|_| slot.starts += 1)
            });
            let Ok(mut session) =
                session.map_err(|error| slot.trouble = Some(format!("{name} did not start ({})", Problem::of(&error))))
            else {
                slot.commands.pop();
                continue;
            };
            let mut others: Vec<_> = also.iter().map(|site| site.path.as_path()).collect();
            others.dedup();
            session.show(state, others.into_iter().take(MOST_OPENED).chain([path]));
            match work(&mut session) {
                Ok(value) => {
                    let by = slot.session.insert(session).name.clone();
                    return value.map(|value| Navigation { value, by });
                }
                Err(error) if slot.starts == MOST_STARTS => {
                    slot.trouble = Some(format!("{name} keeps failing ({})", Problem::of(&error)));
                    slot.commands = Vec::new();
                }
                Err(error) => self.note(format!("{name} was restarted, because {}", Problem::of(&error))),
            }
        }
        for why in slot.trouble.iter() {
            self.note(format!("{why}, so the symbol graph answers"));
        }
        None
    }
}

/// Returns the languages that have a server, in the order of [`LanguageServers::slots`].
fn with_servers() -> impl Iterator<Item = (&'static Language, &'static LanguageServer)> {
    LANGUAGES.iter().filter_map(|language| Some((*language, language.server.as_ref()?)))
}

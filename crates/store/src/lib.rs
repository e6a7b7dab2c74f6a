//! The event log of one repository's runs, in SQLite. Start at [`Store::open`].
//!
//! Invariant: a run's events are only ever appended, and each is committed on its own, so a killed run leaves a log that
//! reads up to its last event. A store that is damaged, or of a later format, is refused and left as it is.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod chain;
mod error;
mod format;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

pub use error::StoreError;
use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, params};
use switchback_error::Reason;
use switchback_events::Event;

pub use self::chain::ChainCheck;
pub use self::format::FORMAT;
use crate::error::Result;

pub struct Store {
    path: PathBuf,
    connection: Mutex<Connection>,
    /// The integrity mark, which must be dropped after the connection.
    _sound: IntegrityMark,
}

/// Records the database file's size and time when dropped, so that its integrity is checked again only if something
/// else has written it.
struct IntegrityMark(PathBuf);

#[derive(Debug, Clone)]
pub struct RunEntry {
    pub id: String,
    pub started: SystemTime,
    number: i64,
    /// The hash that the run's chain starts from.
    anchor: blake3::Hash,
}

/// Which of a run's events to read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Events {
    All,
    /// Skips the many events that the steps of a search write. The hash chain is then not checked.
    WithoutSteps,
}

/// Appends to one run. While it lives, the run counts as running.
pub struct Writer<'a> {
    store: &'a Store,
    pub entry: RunEntry,
    began: Instant,
    /// How long the run had already been going at `began`.
    earlier: Duration,
    head: Mutex<blake3::Hash>,
    _alive: File,
}

impl Store {
    /// Opens the store in `dir`, and creates it if there is none.
    pub fn open(dir: &Path) -> Result<Self> {
        let path = dir.join("runs.sqlite");
        let turn = fs::create_dir_all(dir.join("running")).and_then(|()| File::create(dir.join("lock")));
        // Take a lock, since two processes that switch a new database to write-ahead logging at once would not wait for
        // each other.
        let _turn = turn.and_then(|turn| turn.lock().map(|()| turn)).map_err(|cause| store_error(&path, cause))?;
        let is_known =
            fs::read_to_string(path.with_extension("sound")).is_ok_and(|noted| noted == size_and_mtime(&path));
        let look = || -> rusqlite::Result<_> {
            let db = Connection::open(&path)?;
            db.busy_timeout(Duration::from_secs(10))?;
            db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
            let version: i64 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
            let check = if is_known || version > FORMAT.into() { "SELECT 'ok'" } else { "PRAGMA quick_check(1)" };
            let health: String = db.query_row(check, [], |row| row.get(0))?;
            Ok((db, version, health))
        };
        let (mut db, version, health) = look().map_err(|cause| store_error(&path, cause))?;
        let version = match u32::try_from(version) {
            Ok(version) if version > FORMAT => {
                return Err(StoreError::NewerFormat {
                    path,
                    source: Reason::new(format!("its format is {version}, and this version reads up to {FORMAT}")),
                });
            }
            Ok(version) if version != 0 && version != FORMAT => {
                return Err(store_error(&path, format!("its format, {version}, was never released")));
            }
            Ok(version) if health == "ok" => version,
            _ => return Err(store_error(&path, format!("it is damaged: {health}"))),
        };
        let mut prepare = || {
            if version == 0 {
                format::create(&mut db)?;
            }
            db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
            db.pragma_update(None, "synchronous", "NORMAL")
        };
        prepare().map_err(|cause| store_error(&path, cause))?;
        Ok(Self { connection: Mutex::new(db), _sound: IntegrityMark(path.clone()), path })
    }

    /// Starts the log of a run that has been going since `began`. It is listed from its first event on.
    pub fn begin(&self, id: &str, began: Instant) -> Result<Writer<'_>> {
        let started = SystemTime::now() - began.elapsed();
        let millis = started.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
        let number =
            self.with(|db| db.prepare("INSERT INTO runs (id, started_ms) VALUES (?, ?)")?.insert(params![id, millis]))?;
        let mut writer = self.reopen(&RunEntry::new(id.into(), millis, number))?;
        writer.began = began;
        Ok(writer)
    }

    /// Reopens a run's log for appending. The time since its last event is not counted.
    pub fn reopen(&self, entry: &RunEntry) -> Result<Writer<'_>> {
        let last =
            "SELECT head, (SELECT coalesce(max(elapsed_ms), 0) FROM events WHERE run = ?1) FROM runs WHERE number = ?1";
        let alive = self.claim(&entry.id)?;
        let (head, millis): (Option<[u8; 32]>, i64) =
            self.with(|db| db.query_row(last, [entry.number], |row| row.try_into()))?;
        let head = head.map_or(entry.anchor, Into::into).into();
        let earlier = Duration::from_millis(millis.unsigned_abs());
        Ok(Writer { store: self, entry: entry.clone(), began: Instant::now(), earlier, head, _alive: alive })
    }

    fn claim(&self, id: &str) -> Result<File> {
        let file = File::create(self.run_lock_path(id)).map_err(|cause| store_error(&self.path, cause))?;
        // Retry, since a process that only checks whether the run is active holds the lock for a moment.
        let is_ours =
            (0..20).any(|_| file.try_lock().inspect_err(|_| std::thread::sleep(Duration::from_millis(10))).is_ok());
        is_ours.then_some(file).ok_or_else(|| StoreError::StillRunning(id.into()))
    }

    /// Lists the runs, newest first.
    pub fn runs(&self) -> Result<Vec<RunEntry>> {
        self.with(|db| {
            db.prepare("SELECT id, started_ms, number FROM runs WHERE head NOTNULL ORDER BY number DESC")?
                .query_map([], |row| Ok(RunEntry::new(row.get(0)?, row.get(1)?, row.get(2)?)))?
                .collect()
        })
    }

    /// Passes a run's events to `each` in order, with the time since the run began. It fails if the chain is broken.
    pub fn replay(&self, run: &RunEntry, events: Events, each: &mut dyn FnMut(Duration, Event)) -> Result<()> {
        match self.walk(run, events == Events::All, &mut |elapsed, event, _| each(elapsed, event))?.broken_at {
            None => Ok(()),
            Some(at) => Err(StoreError::BrokenChain {
                run: run.id.clone(),
                event: at,
                source: Reason::new(format!("{} no longer has what was written there", self.path.display())),
            }),
        }
    }

    /// Passes a run's events to `each` with their hashes, stopping where the hash chain is broken.
    pub fn examine(&self, run: &RunEntry, each: &mut dyn FnMut(Duration, Event, &blake3::Hash)) -> Result<ChainCheck> {
        self.walk(run, true, each)
    }

    fn walk(
        &self,
        run: &RunEntry,
        steps: bool,
        each: &mut dyn FnMut(Duration, Event, &blake3::Hash),
    ) -> Result<ChainCheck> {
        self.with(|db| {
            // Read in one transaction for a consistent snapshot, since the run may still be appending.
            let db = db.unchecked_transaction()?;
            let (head, sealed_later): (Option<Vec<u8>>, i64) =
                db.query_row("SELECT head, sealed_later FROM runs WHERE number = ?", [run.number], |row| {
                    row.try_into()
                })?;
            let wanted = "run = ? AND (? OR kind NOT IN ('step', 'tested'))";
            let mut query =
                db.prepare(&format!("SELECT {} FROM events WHERE {wanted} ORDER BY number", chain::COLUMNS))?;
            let mut rows = query.query(params![run.number, steps])?;
            let mut hash = run.anchor;
            let mut events = 0;
            let is_whole = loop {
                let Some(row) = rows.next()? else { break !steps || head.is_none_or(|head| hash == head[..]) };
                let next = chain::after_row(&hash, row)?;
                let holds = !steps || row.get_ref(3)?.as_blob().is_ok_and(|stored| next == *stored);
                let Some(event) = serde_json::from_slice(row.get_ref(2)?.as_bytes()?).ok().filter(|_| holds) else {
                    break false;
                };
                hash = next;
                events += 1;
                each(Duration::from_millis(row.get::<_, i64>(0)?.unsigned_abs()), event, &hash);
            };
            let broken_at = (!is_whole).then_some(events + 1);
            Ok(ChainCheck { events, head: hash.to_string(), sealed_later, broken_at })
        })
    }

    /// Removes all runs but the newest `keep` and those still running, and returns how many.
    pub fn forget_all_but(&self, keep: usize) -> Result<usize> {
        let old: Vec<_> = self.runs()?.into_iter().skip(keep).filter(|run| !self.is_running(run)).collect();
        self.with(|db| {
            let transaction = db.unchecked_transaction()?;
            for run in &old {
                transaction.execute("DELETE FROM events WHERE run = ?", [run.number])?;
                transaction.execute("DELETE FROM runs WHERE number = ?", [run.number])?;
            }
            transaction.commit()?;
            db.execute_batch("VACUUM").map(|()| old.len())
        })
    }

    /// Whether some process is still writing this run.
    pub fn is_running(&self, run: &RunEntry) -> bool {
        is_held(&self.run_lock_path(&run.id))
    }

    fn run_lock_path(&self, id: &str) -> PathBuf {
        self.path.with_file_name("running").join(id)
    }

    fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&self.connection.lock()).map_err(|cause| store_error(&self.path, cause))
    }
}

impl RunEntry {
    fn new(id: String, started_ms: i64, number: i64) -> Self {
        let started = UNIX_EPOCH + Duration::from_millis(started_ms.unsigned_abs());
        Self { anchor: chain::start(&id, started_ms), id, started, number }
    }
}

impl Writer<'_> {
    /// The hash of the last event, in hexadecimal.
    pub fn head(&self) -> String {
        self.head.lock().to_string()
    }

    pub fn elapsed(&self) -> Duration {
        self.earlier + self.began.elapsed()
    }

    /// Appends an event. Returns its stored timestamp, which is the time since the run began.
    pub fn append(&self, event: &Event) -> Result<Duration> {
        let body = serde_json::to_value(event).map_err(|cause| store_error(&self.store.path, cause))?;
        let kind = body["event"].as_str().unwrap_or_default();
        let body = body.to_string();
        let mut head = self.head.lock();
        let millis = self.elapsed().as_millis() as i64;
        let hash = chain::after(&head, millis, kind.as_bytes(), body.as_bytes());
        self.store.with(|db| {
            db.prepare_cached("INSERT INTO events (run, elapsed_ms, kind, body, hash) VALUES (?, ?, ?, ?, ?)")?
                .execute(params![self.entry.number, millis, kind, body, hash.as_bytes()])
        })?;
        *head = hash;
        Ok(Duration::from_millis(millis as u64))
    }
}

impl Drop for Writer<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.store.run_lock_path(&self.entry.id));
    }
}

impl Drop for IntegrityMark {
    fn drop(&mut self) {
        let _ = fs::write(self.0.with_extension("sound"), size_and_mtime(&self.0));
    }
}

fn size_and_mtime(path: &Path) -> String {
    format!("{:?}", path.metadata().map(|metadata| (metadata.len(), metadata.modified().ok())).ok())
}

fn is_held(run_lock_path: &Path) -> bool {
    File::open(run_lock_path).is_ok_and(|file| file.try_lock_shared().is_err())
}

fn store_error(path: &Path, cause: impl std::fmt::Display) -> StoreError {
    StoreError::Unusable { path: path.into(), source: Reason::new(cause) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_change_to_a_log_breaks_its_chain_there() {
        for (change, at) in [
            ("SELECT 1", None),
            ("UPDATE events SET body = replace(body, 'two', '2')", Some(2)),
            ("UPDATE events SET elapsed_ms = 99999 WHERE number = 3", Some(3)),
            ("UPDATE events SET hash = NULL", Some(1)),
            ("UPDATE events SET number = 9 WHERE number = 2", Some(2)),
            ("DELETE FROM events WHERE number = 2", Some(2)),
            ("DELETE FROM events WHERE number = 3", Some(3)),
            ("DELETE FROM events", Some(1)),
            ("UPDATE runs SET started_ms = 0", Some(1)),
        ] {
            let dir = tempfile::tempdir().unwrap();
            let store = Store::open(dir.path()).unwrap();
            let entry = store.begin("a", Instant::now()).unwrap().entry.clone();
            for text in ["one", "two", "three"] {
                store.reopen(&entry).unwrap().append(&Event::Note { text: text.into() }).unwrap();
            }
            store.with(|db| db.execute_batch(change)).unwrap();
            let run = &store.runs().unwrap()[0];
            assert_eq!(store.examine(run, &mut |_, _, _| ()).unwrap().broken_at, at, "{change}");
            assert_eq!(store.replay(run, Events::All, &mut |_, _| ()).is_ok(), at.is_none());
        }
    }
}

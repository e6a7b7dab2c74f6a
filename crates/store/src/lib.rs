//! The event log of one repository's runs, in SQLite. Start at [`Store::open`].
//!
//! Invariant: a run's events are only ever appended, and each is committed on its own, so a killed run leaves a log that
//! reads up to its last event. A store of a format that this version does not know is refused and left as it is.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use rusqlite::{Connection, TransactionBehavior, params};
use switchback_events::{Error, Event, Result, lock};

/// The version of the tables below, and of the JSON of [`Event`]. It is the database's `user_version`.
pub const FORMAT: u32 = 3;

const SCHEMA: &str = "
    CREATE TABLE runs (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, started_ms INTEGER NOT NULL);
    CREATE TABLE events (
        number INTEGER PRIMARY KEY,
        run INTEGER NOT NULL REFERENCES runs,
        elapsed_ms INTEGER NOT NULL,
        kind TEXT NOT NULL,
        body TEXT NOT NULL
    );
    CREATE INDEX events_of_run ON events (run, kind);";

pub struct Store {
    path: PathBuf,
    connection: Mutex<Connection>,
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub id: String,
    pub started: SystemTime,
    number: i64,
}

/// Appends to one run. While it lives, the run counts as running.
pub struct Writer<'a> {
    store: &'a Store,
    pub entry: Entry,
    began: Instant,
    /// How long the run had been going before that.
    earlier: Duration,
    _alive: File,
}

impl Store {
    /// Opens the store in `dir`, and creates it if there is none.
    pub fn open(dir: &Path) -> Result<Self> {
        let path = dir.join("runs.sqlite");
        let open = || -> Result<_, Box<dyn std::error::Error>> {
            fs::create_dir_all(dir.join("running"))?;
            // Two processes that switch a new database to write-ahead logging at once would not wait for each other.
            let turn = File::create(dir.join("lock"))?;
            turn.lock()?;
            let mut connection = Connection::open(&path)?;
            connection.busy_timeout(Duration::from_secs(10))?;
            let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
            if version == 0 {
                connection.pragma_update(None, "journal_mode", "WAL")?;
                let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
                transaction.execute_batch(&format!("{SCHEMA} PRAGMA user_version = {FORMAT};"))?;
                transaction.commit()?;
            } else if version < FORMAT {
                // Formats 2 and 3 only add events, actions and reasons to stop.
                connection.pragma_update(None, "user_version", FORMAT)?;
            }
            connection.pragma_update(None, "synchronous", "NORMAL")?;
            Ok((connection, version))
        };
        let (connection, version) = open().map_err(|cause| trouble(&path, cause))?;
        if version > FORMAT {
            return Err(Error::new(format!("{} was written by a newer switchback", path.display()))
                .cause(format!("its format is {version}, and this version reads up to {FORMAT}"))
                .hint("upgrade switchback, or set SWITCHBACK_HOME to another folder"));
        }
        Ok(Self { path, connection: Mutex::new(connection) })
    }

    /// Starts the log of a run that has been going since `began`.
    pub fn begin(&self, id: &str, began: Instant) -> Result<Writer<'_>> {
        let alive = self.claim(id)?;
        let started = SystemTime::now() - began.elapsed();
        let millis = started.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
        let number =
            self.with(|db| db.prepare("INSERT INTO runs (id, started_ms) VALUES (?, ?)")?.insert(params![id, millis]))?;
        Ok(Writer {
            store: self,
            entry: Entry { id: id.to_owned(), started, number },
            began,
            earlier: Duration::ZERO,
            _alive: alive,
        })
    }

    /// Goes on with the log of a run. The time since its last event is not counted.
    pub fn reopen(&self, entry: &Entry) -> Result<Writer<'_>> {
        let (alive, last) = (self.claim(&entry.id)?, "SELECT coalesce(max(elapsed_ms), 0) FROM events WHERE run = ?");
        let millis: i64 = self.with(|db| db.query_row(last, [entry.number], |row| row.get(0)))?;
        let (began, earlier) = (Instant::now(), Duration::from_millis(millis.unsigned_abs()));
        Ok(Writer { store: self, entry: entry.clone(), began, earlier, _alive: alive })
    }

    fn claim(&self, id: &str) -> Result<File> {
        let file = File::create(self.sign_of_life(id)).map_err(|cause| trouble(&self.path, cause))?;
        // One that only looks holds the lock for a moment.
        let is_ours =
            (0..20).any(|_| file.try_lock().inspect_err(|_| std::thread::sleep(Duration::from_millis(10))).is_ok());
        is_ours
            .then_some(file)
            .ok_or_else(|| Error::new(format!("run {id} is still running")).hint("wait for it to end"))
    }

    /// Newest first.
    pub fn runs(&self) -> Result<Vec<Entry>> {
        self.with(|db| {
            let mut query = db.prepare("SELECT id, started_ms, number FROM runs ORDER BY number DESC")?;
            let time = |millis: i64| UNIX_EPOCH + Duration::from_millis(millis.unsigned_abs());
            query
                .query_map([], |row| Ok(Entry { id: row.get(0)?, started: time(row.get(1)?), number: row.get(2)? }))?
                .collect()
        })
    }

    /// Passes a run's events to `each` in order, with the time since the run began. Without `steps`, the events that
    /// each step leaves are passed over.
    pub fn replay(&self, run: &Entry, steps: bool, each: &mut dyn FnMut(Duration, Event)) -> Result<()> {
        self.with(|db| {
            let mut query = db.prepare_cached(
                "SELECT elapsed_ms, body FROM events WHERE run = ? AND (? OR kind NOT IN ('step', 'tested')) ORDER BY number",
            )?;
            let mut rows = query.query(params![run.number, steps])?;
            while let Some(row) = rows.next()? {
                let event = serde_json::from_str(row.get_ref(1)?.as_str()?).map_err(|cause| rusqlite::Error::ToSqlConversionFailure(cause.into()))?;
                each(Duration::from_millis(row.get::<_, i64>(0)?.unsigned_abs()), event);
            }
            Ok(())
        })
    }

    /// If the store is larger than `bytes`, removes the oldest runs, down to about half of that. Returns how many.
    pub fn shrink_to(&self, bytes: u64) -> Result<usize> {
        let size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
        if self.with(|db| db.query_row(size, [], |row| row.get::<_, i64>(0)))?.unsigned_abs() <= bytes {
            return Ok(0);
        }
        let fitting = "SELECT count(*) FROM (
            SELECT sum(sum(length(body) + 40)) OVER (ORDER BY run DESC) AS total FROM events GROUP BY run
        ) WHERE total <= ?";
        let keep: i64 = self.with(|db| db.query_row(fitting, [bytes as i64 / 2], |row| row.get(0)))?;
        self.forget_all_but(keep.max(1) as usize)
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
    pub fn is_running(&self, run: &Entry) -> bool {
        File::open(self.sign_of_life(&run.id)).is_ok_and(|file| file.try_lock_shared().is_err())
    }

    fn sign_of_life(&self, id: &str) -> PathBuf {
        self.path.with_file_name("running").join(id)
    }

    fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&lock(&self.connection)).map_err(|cause| trouble(&self.path, cause))
    }
}

impl Writer<'_> {
    pub fn elapsed(&self) -> Duration {
        self.earlier + self.began.elapsed()
    }

    /// Returns the time since the run began, as stored.
    pub fn append(&self, event: &Event) -> Result<Duration> {
        let body = serde_json::to_value(event).map_err(|cause| trouble(&self.store.path, cause))?;
        let millis = self.elapsed().as_millis() as i64;
        self.store.with(|db| {
            let mut insert =
                db.prepare_cached("INSERT INTO events (run, elapsed_ms, kind, body) VALUES (?, ?, ?, ?)")?;
            insert.execute(params![self.entry.number, millis, body["event"].as_str(), body.to_string()])
        })?;
        Ok(Duration::from_millis(millis as u64))
    }
}

impl Drop for Writer<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.store.sign_of_life(&self.entry.id));
    }
}

fn trouble(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::new(format!("cannot use the run store {}", path.display()))
        .cause(cause)
        .hint("if the disk is full, free some space; if the file is damaged, move it away; or set SWITCHBACK_HOME to another folder")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_store_of_format_1_opens_whole() {
        let (dir, state) = (tempfile::tempdir().unwrap(), "0".repeat(32));
        let node = r#"{"path":"a.py","symbol":"f","nth":0}"#;
        let rewrite = format!(
            r#"{{"action":"rewrite","state":"{state}","node":{node},"worker":"w","intent":"repair","sample":0}}"#
        );
        let old = Connection::open(dir.path().join("runs.sqlite")).unwrap();
        old.execute_batch(&format!(
            r#"{SCHEMA} PRAGMA user_version = 1; INSERT INTO runs VALUES (1, 'a', 0); INSERT INTO events VALUES
            (1, 1, 0, 'called', '{{"event":"called","worker":"w","node":{node},"tokens":5,"cost":null,"fault":null}}'),
            (2, 1, 0, 'step', '{{"event":"step","action":{rewrite},"outcome":"1 proposals","reward":0.0}}');"#
        ))
        .unwrap();
        let (store, mut events) = (Store::open(dir.path()).unwrap(), Vec::new());
        store.replay(&store.runs().unwrap()[0], true, &mut |_, event| events.push(event)).unwrap();
        assert!(matches!(events[..], [Event::Called { tokens: 5, cached: false, .. }, Event::Step { .. }]));
        assert_eq!(old.pragma_query_value(None, "user_version", |row| row.get(0)), Ok(FORMAT));
    }

    #[test]
    fn a_store_over_its_bound_loses_its_oldest_runs() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(dir.path()).unwrap();
        for id in ["a", "b", "c", "d", "e"] {
            store.begin(id, Instant::now()).unwrap().append(&Event::Note { text: "x".repeat(100_000) }).unwrap();
        }
        assert_eq!(store.shrink_to(1_000_000), Ok(0));
        assert_eq!(store.shrink_to(450_000), Ok(3));
        assert_eq!(store.runs().unwrap().iter().map(|run| run.id.as_str()).collect::<String>(), "ed");
    }
}

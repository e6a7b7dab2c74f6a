//! A project in a temporary folder, and the real binary run on it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

pub(crate) const BUGGY: &str = "def add(a, b):\n    return a - b\n";
pub(crate) const RIGHT: &str = "def add(a, b):\n    return a + b\n";
pub(crate) const TEST: &str = "from calc import add\n\ndef test_add():\n    assert add(2, 3) == 5\n    assert add(7, 1) == 8\n\ndef test_zero():\n    assert add(4, 0) == 4\n";
pub(crate) const MANIFEST: (&str, &str) =
    ("Cargo.toml", "[package]\nname = \"demo\"\nversion = \"0.1.0\"\nedition = \"2021\"\n");

pub(crate) struct Project {
    /// Holds the project, switchback's own folder, and whatever else a test needs.
    pub(crate) outer: TempDir,
    pub(crate) root: PathBuf,
}

pub(crate) struct Ran {
    pub(crate) status: i32,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: String,
}

impl Project {
    pub(crate) fn plain(name: &str, files: &[(&str, &str)]) -> Self {
        let outer = TempDir::new().unwrap();
        let project = Self { root: outer.path().canonicalize().unwrap().join(name), outer };
        fs::create_dir_all(&project.root).unwrap();
        for (path, text) in files.iter() {
            project.write(path, text);
        }
        project
    }

    /// A git repository with `files` committed.
    pub(crate) fn new(files: &[(&str, &str)]) -> Self {
        Self::plain("project", files).committed()
    }

    pub(crate) fn calc() -> Self {
        Self::new(&[("calc.py", BUGGY), ("test_calc.py", TEST)])
    }

    /// Like [`Project::new`], without the gates that probe the code. They take half of a verdict's time, and have tests of
    /// their own.
    pub(crate) fn quick(files: &[(&str, &str)]) -> Self {
        let project = Self::new(files);
        let gates = ["coverage", "mutants", "vacuous-tests", "behaviour", "overfitting"];
        let lines = String::from_iter(gates.map(|gate| format!("{gate} = \"off\"\n")));
        project.write("../config/switchback/config.toml", format!("[gates]\n{lines}"));
        project
    }

    pub(crate) fn quick_calc() -> Self {
        Self::quick(&[("calc.py", BUGGY), ("test_calc.py", TEST)])
    }

    pub(crate) fn committed(self) -> Self {
        self.git(&["init", "--quiet", "--initial-branch=main"]);
        self.commit();
        self
    }

    pub(crate) fn commit(&self) {
        self.commit_as("Start");
    }

    /// Returns the commit's hash.
    pub(crate) fn commit_as(&self, subject: &str) -> String {
        self.git(&["add", "--all"]);
        self.git(&[
            "-c",
            "user.name=Test",
            "-c",
            "user.email=test@example.org",
            "commit",
            "--quiet",
            "--allow-empty",
            "-m",
            subject,
        ]);
        self.git(&["rev-parse", "HEAD"]).trim().into()
    }

    pub(crate) fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub(crate) fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    /// A path beside the project.
    pub(crate) fn beside(&self, name: &str) -> PathBuf {
        self.outer.path().join(name)
    }

    /// Any program, with the test tools on the path and none of the developer's git settings.
    pub(crate) fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.root).env("SWITCHBACK_HOME", self.beside("home"));
        command.env(
            "PATH",
            format!("{0}:{1}:{0}/../go/bin:{0}/../services/bin", tools().display(), std::env::var("PATH").unwrap()),
        );
        command.env("XDG_CONFIG_HOME", self.beside("config"));
        command.env("JUNIT", fs::read_to_string(tools().with_file_name("junit")).unwrap_or_default().trim());
        command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1").env("NO_PROXY", "127.0.0.1");
        // Which servers a machine happens to have must not change a test.
        command.env("SWITCHBACK_NO_SERVERS", "1");
        // Loading plugins would be most of each start.
        command.env("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1");
        for name in [
            "COLUMNS",
            "SWITCHBACK_LOG",
            "VIRTUAL_ENV",
            "CARGO_TARGET_DIR",
            "CLICOLOR_FORCE",
            "OPENAI_API_KEY",
            "ANTHROPIC_API_KEY",
            "GEMINI_API_KEY",
        ] {
            command.env_remove(name);
        }
        command
    }

    pub(crate) fn git(&self, args: &[&str]) -> String {
        let ran = Ran::of(self.program("git").args(args));
        assert_eq!(ran.status, 0, "git {args:?}: {}", ran.stderr);
        ran.text()
    }

    pub(crate) fn switchback(&self, args: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_switchback"));
        command.args(args);
        command
    }

    pub(crate) fn with_servers(&self, args: &[&str]) -> Command {
        let mut command = self.switchback(args);
        let ours = tools().with_file_name("servers");
        let path = format!(
            "{0}/bin:{0}/node_modules/.bin:{1}:{2}:{1}/../go/bin",
            ours.display(),
            tools().display(),
            std::env::var("PATH").unwrap()
        );
        command.env_remove("SWITCHBACK_NO_SERVERS").env("PATH", path);
        command
    }

    pub(crate) fn run(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.switchback(args))
    }

    /// Runs `fix --json`, and checks the status and the exit status that goes with it.
    #[track_caller]
    pub(crate) fn fix(&self, args: &[&str], status: &str) -> Value {
        self.run(&[&["--json", "fix"], args].concat()).ends(status)
    }

    /// Runs `verify --json`, and checks the verdict and the exit status that goes with it.
    #[track_caller]
    pub(crate) fn verify(&self, args: &[&str], verdict: &str) -> Value {
        self.judge(&[&["verify"], args].concat(), verdict)
    }

    /// The same for any command that gives a verdict.
    #[track_caller]
    pub(crate) fn judge(&self, args: &[&str], verdict: &str) -> Value {
        let ran = self.run(&[&["--json"], args].concat());
        let json = ran.json();
        let status = ["accepted", "rejected", "error", "review"].iter().position(|known| *known == verdict);
        assert_eq!(json.get("verdict").unwrap_or(&json["status"]), verdict, "{json:#}");
        assert_eq!(Some(ran.status as usize), status, "{}", ran.stderr);
        json
    }

    /// Replaces the first `old` in a file.
    pub(crate) fn edit(&self, path: &str, old: &str, new: &str) {
        assert!(self.read(path).contains(old), "{path} has no `{old}`");
        self.write(path, self.read(path).replacen(old, new, 1));
    }

    /// A worker command in Python, in which `request` is what it was sent. Each request is also logged.
    pub(crate) fn worker(&self, body: &str) -> String {
        let script = self.beside("worker.py");
        let log = self.beside("requests");
        let start = format!(
            "import json, os, sys, time\nline = sys.stdin.readline()\nopen({log:?}, 'a').write(line)\n\
             request = json.loads(line)\ncall = len(open({log:?}).readlines())\n"
        );
        fs::write(&script, format!("{start}{body}\n")).unwrap();
        let _ = fs::remove_file(log);
        format!("exec python {}", script.display())
    }

    /// Runs `fix` with nothing but a worker that always prints `reply`.
    #[track_caller]
    pub(crate) fn fix_with(&self, reply: &str, status: &str) -> Value {
        let worker = self.worker(&format!("print({})", Value::from(reply)));
        self.fix(&["--no-templates", "--max-calls", "1", "--worker-cmd", &worker], status)
    }

    pub(crate) fn requests(&self) -> Vec<Value> {
        let log = fs::read_to_string(self.beside("requests")).unwrap_or_default();
        log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    pub(crate) fn store(&self) -> PathBuf {
        fs::read_dir(self.beside("home/state")).unwrap().next().unwrap().unwrap().path().join("runs.sqlite")
    }

    /// Runs SQL on the run store.
    pub(crate) fn sql(&self, script: &str) {
        fs::write(self.beside("script.sql"), script).unwrap();
        let python = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.executescript(open(sys.argv[2]).read()); db.close()";
        let ran = Ran::of(self.program("python").args(["-c", python]).args([self.store(), self.beside("script.sql")]));
        assert_eq!(ran.status, 0, "{}", ran.stderr);
    }

    /// The logged steps of all runs, as JSON.
    pub(crate) fn steps(&self) -> Vec<String> {
        let script = "import sqlite3, sys\nfor it, in sqlite3.connect(sys.argv[1]).execute('SELECT body FROM events WHERE kind = ?', ['step']): print(it)";
        Ran::of(self.program("python").args(["-c", script]).arg(self.store()))
            .text()
            .lines()
            .map(String::from)
            .collect()
    }

    /// Every file, with git's index, head and stash, but not its objects or branches.
    pub(crate) fn snapshot(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let mut files = BTreeMap::new();
        let mut folders = vec![self.root.clone()];
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                if !path.is_dir() {
                    files.insert(path.clone(), fs::read(path).unwrap_or_default());
                } else if !path.ends_with(".git/objects") && !path.ends_with("heads/switchback") {
                    folders.push(path);
                }
            }
        }
        files
    }

    /// Applies a run's patch as a script would.
    pub(crate) fn git_apply(&self, run: &Value) {
        fs::write(self.beside("patch"), run["patch"].as_str().unwrap()).unwrap();
        self.git(&["apply", self.beside("patch").to_str().unwrap()]);
    }
}

impl Ran {
    pub(crate) fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(&self.stdout)
            .unwrap_or_else(|_| panic!("not one JSON object: {}\n{}", self.text(), self.stderr))
    }

    #[track_caller]
    pub(crate) fn ends(&self, status: &str) -> Value {
        let json = self.json();
        assert_eq!(json["status"], status, "{json:#}\n{}", self.stderr);
        let expected = match status {
            "fixed" | "nothing-to-fix" => 0,
            "error" => 2,
            "review" => 3,
            _ => 1,
        };
        assert_eq!(self.status, expected, "{}", self.stderr);
        json
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        Self {
            status: output.status.code().unwrap_or(-1),
            stdout: output.stdout,
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }
}

pub(crate) fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

pub(crate) fn tools() -> PathBuf {
    let path = repository().join(".tools/bin");
    assert!(path.join("pytest").exists(), "{} is missing: run scripts/test, which installs it", path.display());
    path
}

#[track_caller]
pub(crate) fn assert_says(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts.iter() {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}

/// Waits, for a generous while, until something is so.
#[track_caller]
pub(crate) fn eventually(mut condition: impl FnMut() -> bool) {
    let waited = (0..3000).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(20));
        condition()
    });
    assert!(waited, "it did not happen within a minute");
}

/// Whether any process has `mark` in its command line.
pub(crate) fn is_alive(mark: &str) -> bool {
    let lines =
        fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| fs::read(entry.path().join("cmdline")).ok());
    lines.into_iter().any(|line| String::from_utf8_lossy(&line).contains(mark))
}

/// Whether this system allows the overlay sandbox. CI insists that it does.
pub(crate) fn has_overlay() -> bool {
    static ALLOWED: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
    *ALLOWED.get_or_init(|| {
        let ran = Project::plain("probe", &[]).run(&["--backend", "overlay", "exec", "--", "true"]);
        assert!(ran.status == 0 || std::env::var_os("SWITCHBACK_TEST_EVERY_BACKEND").is_none(), "{}", ran.stderr);
        if ran.status != 0 {
            left_out("the checks of the overlay sandbox, which this system refuses");
        }
        ran.status == 0
    })
}

/// Says so past the test harness, which shows only the output of tests that fail.
pub(crate) fn left_out(what: &str) {
    std::io::Write::write_all(&mut std::io::stderr(), format!("left out: {what}\n").as_bytes()).unwrap();
}

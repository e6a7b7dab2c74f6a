//! What every back end promises, checked through `exec`, as root and as an ordinary user.

use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use crate::project::{Project, Ran, assert_says, eventually, has_overlay, is_alive, left_out};

const NOBODY: u32 = 65534;

struct Subject {
    project: Project,
    backend: &'static str,
    user: Option<u32>,
}

/// Runs `check` for each back end and each kind of user.
#[expect(clippy::print_stdout, reason = "a failure then shows where it happened")]
fn everywhere(check: impl Fn(&Subject)) {
    let is_root = fs::metadata("/proc/self").unwrap().uid() == 0;
    if !is_root {
        left_out("the checks as root, since this is an ordinary user");
    }
    for backend in ["overlay", "portable"].into_iter().filter(|backend| *backend == "portable" || has_overlay()) {
        for user in [None, Some(NOBODY)].into_iter().take(1 + usize::from(is_root)) {
            println!("on {backend}, as {user:?}");
            let project = Project::new(&[("app.py", "x = 1\n"), ("data/old", ""), ("tests/test_app.py", "# tests\n")]);
            fs::create_dir_all(project.beside("user/.ssh")).unwrap();
            fs::write(project.beside("user/.ssh/id"), "private").unwrap();
            fs::write(project.beside("user/.profile"), "public").unwrap();
            if let Some(user) = user {
                // The build folder may be closed to other users.
                let built = env!("CARGO_BIN_EXE_switchback");
                let copy = project.beside("switchback");
                assert_eq!(Ran::of(Command::new("cp").arg(built).arg(copy)).status, 0);
                assert_eq!(
                    Ran::of(Command::new("chown").args(["-R", &format!("{user}:{user}")]).arg(project.outer.path()))
                        .status,
                    0
                );
            }
            check(&Subject { project, backend, user });
        }
    }
}

impl Subject {
    fn switchback(&self, args: &[&str]) -> Command {
        let mut command = self.project.switchback(&[]);
        if let Some(user) = self.user {
            command = self.project.program(self.project.beside("switchback"));
            command.uid(user).gid(user).env("PATH", "/usr/local/bin:/usr/bin:/bin");
        }
        command.env("HOME", self.project.beside("user")).args(["--backend", self.backend]).args(args);
        command
    }

    fn exec(&self, options: &[&str], script: &str) -> Ran {
        Ran::of(&mut self.switchback(&[&["exec"], options, &["--", "sh", "-c", script]].concat()))
    }

    #[track_caller]
    fn succeeds(&self, script: &str) -> String {
        let ran = self.exec(&[], script);
        assert_eq!(ran.status, 0, "{script}\n{}", ran.stderr);
        ran.text()
    }

    /// Whether `doctor` owns up to a guarantee that is missing here.
    fn lacks(&self, name: &str) -> bool {
        let report = Ran::of(&mut self.switchback(&["--json", "doctor", "--", "true"])).json();
        assert_eq!(report["backend"], self.backend);
        report["checks"].as_array().unwrap().iter().any(|check| check["name"] == name && check["status"] == "warning")
    }
}

#[test]
fn streams_and_status_pass_through() {
    everywhere(|subject| {
        let mut command = subject.switchback(&["exec", "--", "sh", "-c", "cat app.py -; echo err >&2; exit 7"]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(b"in\xFF").unwrap();
        let ran = Ran::from(child.wait_with_output().unwrap());
        assert_eq!((ran.status, &ran.stdout[..], &*ran.stderr), (7, &b"x = 1\nin\xFF"[..], "err\n"));
        assert_eq!(subject.exec(&[], "kill -9 $$").status, 137);
        assert_eq!(Ran::of(&mut subject.switchback(&["exec", "--", "no-such-program"])).status, 127);
        assert_eq!(subject.exec(&["--json"], "echo hi").json()["stdout"], "hi\n");
    });
}

#[test]
fn nothing_written_outlives_the_view() {
    everywhere(|subject| {
        let before = subject.project.snapshot();
        let outside = subject.project.beside("outside");
        subject
            .succeeds("echo 2 > app.py && rm -r data && touch tests/scratch ~/lock && mkdir -p ~/.cache/x && mktemp");
        assert_eq!(
            subject.succeeds("cat app.py; ls data tests; test ! -e ~/lock"),
            "x = 1\ndata:\nold\n\ntests:\ntest_app.py\n"
        );
        if !subject.lacks("read-only-host") {
            let root = subject.project.root.display();
            subject.exec(
                &[],
                &format!(
                    "echo 3 > {root}/app.py; git add app.py; umount -l {root}; echo 4 > {root}/app.py; touch {}",
                    outside.display()
                ),
            );
        }
        assert!(!outside.exists() && !subject.project.beside("user/lock").exists());
        assert_eq!(subject.project.snapshot(), before);
    });
}

#[test]
fn modes_and_times_change_inside_the_view_and_not_outside() {
    const CHANGES: &str = "
import os, sys
for path in sys.argv[1:]:
    file, link = os.open(path, os.O_RDONLY), os.path.basename(path) + '.link'
    os.symlink(path, link)
    for change in (os.chmod, os.utime):
        value = 0o700 if change is os.chmod else (1, 1)
        for name in (path, link, file, f'/proc/self/fd/{file}'):
            try:
                change(name, value)
                print(end='+')
            except OSError:
                print(end='-')
    os.utime(link, (1, 1), follow_symlinks=False)
";
    everywhere(|subject| {
        let outside = subject.project.beside("user/.profile");
        let look = || outside.metadata().map(|file| (file.mode(), file.mtime())).unwrap();
        let before = look();
        let script = format!("python3 - app.py {} <<'END'{CHANGES}END", outside.display());
        assert!(subject.succeeds(&script).starts_with("++++++++"));
        assert_eq!(look() != before, subject.lacks("modes-and-times"));
    });
}

#[test]
fn writing_a_test_fails_the_command() {
    everywhere(|subject| {
        for script in [
            "echo x >> tests/test_app.py",
            "rm tests/test_app.py",
            "rm -r tests; mkdir tests",
            "cp tests/test_app.py t; mv t tests/test_app.py",
        ] {
            let ran = subject.exec(&[], script);
            assert_eq!(ran.status, 1, "{script}");
            assert_says(ran.stderr, &["tests are read-only"]);
        }
        subject.succeeds("cat tests/test_app.py > tests/scratch");
    });
}

#[test]
fn secrets_are_not_visible() {
    everywhere(|subject| {
        let seen = |options: &[&str]| {
            let script = "echo $MY_API_KEY $PLAIN; cat ~/.profile ~/.ssh/id \"$0/.ssh/id\"";
            let mut command = subject.switchback(&[&["exec"], options, &["--", "sh", "-c", script]].concat());
            Ran::of(command.arg(subject.project.beside("user")).env("MY_API_KEY", "key").env("PLAIN", "plain")).text()
        };
        let credentials = if subject.lacks("hidden-credentials") { "private" } else { "" };
        assert_eq!(seen(&[]), format!("plain\npublic{credentials}"));
        assert!(seen(&["--pass-env", "MY_API_KEY"]).starts_with("key plain"));
    });
}

#[test]
#[ignore = "second tier: it is slow"]
fn the_hosts_ports_and_sockets_are_out_of_reach() {
    everywhere(|subject| {
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let path = subject.project.beside("socket");
        let _unix = UnixListener::bind(&path).unwrap();
        let port = tcp.local_addr().unwrap().port();
        fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
        let python = |code: String| subject.exec(&[], &format!("python3 -c \"from socket import *; {code}\""));
        let reaches = |code: String| python(code).status == 0;
        assert_eq!(reaches(format!("create_connection(('127.0.0.1', {port}))")), subject.lacks("network"));
        assert!(!reaches(format!("socket(AF_UNIX).connect('{}')", path.display())) || subject.lacks("unix-sockets"));

        subject.project.write("switchback.toml", format!("[sandbox]\nhost_ports = [{port}]\n"));
        assert_eq!(reaches(format!("create_connection(('127.0.0.1', {port}))")), subject.lacks("network"));
        assert_eq!(Ran::of(&mut subject.switchback(&["trust"])).status, 0);
        std::thread::spawn(move || tcp.incoming().take(3).for_each(|stream| _ = stream.unwrap().write_all(b"hello")));
        assert_eq!(python(format!("print(create_connection(('127.0.0.1', {port})).recv(5))")).text(), "b'hello'\n");
    });
}

#[test]
fn each_limit_is_a_result_with_a_name() {
    everywhere(|subject| {
        subject.project.write("switchback.toml", "[sandbox]\nprocesses = 20\noutput = \"1 MB\"\nscratch = \"20 MB\"\n");
        for (options, script, limit, status) in [
            (&["--timeout", "0.2"][..], "sleep 60", "wall-time", 124),
            (&["--cpu-time", "0.2"], "while :; do :; done", "cpu-time", 124),
            (&["--memory", "50M"], "python3 -c \"import time; x = b'x' * 10**8; time.sleep(60)\"", "memory", 137),
            (&[], "for i in $(seq 40); do sleep 60 & done; wait", "processes", 137),
            (&[], "head -c 3000000 /dev/zero", "output", 137),
            (&[], "exec head -c 30000000 /dev/zero > big", "scratch", 137),
        ] {
            let ran = subject.exec(&[options, &["--json"]].concat(), script);
            assert_eq!((ran.json()["limit"].as_str(), ran.status), (Some(limit), status), "{}", ran.stderr);
        }
    });
}

#[test]
fn no_process_survives() {
    everywhere(|subject| {
        let mark = format!("{}-mark", subject.project.root.display());
        let stubborn = "trap '' TERM INT HUP; (setsid sh -c \"sleep 600; : $ROOT-mark\" &)";
        let start = |options: &[&str], rest: &str| {
            let mut command =
                subject.switchback(&[&["exec"], options, &["--", "sh", "-c", &format!("{stubborn}; {rest}")]].concat());
            command.env("ROOT", &subject.project.root).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
        };
        for (options, rest, status) in [(&[][..], "sleep 0.2", 0), (&["--timeout", "0.5"], "sleep 600", 124)] {
            assert_eq!(Ran::from(start(options, rest).wait_with_output().unwrap()).status, status);
            assert!(!is_alive(&mark));
        }
        let mut child = start(&[], "touch left-over; sleep 600");
        eventually(|| is_alive(&mark));
        child.kill().and_then(|()| child.wait()).unwrap();
        eventually(|| !is_alive(&mark));
        subject.succeeds("test ! -e left-over");
    });
}

#[test]
fn sound_programs_work() {
    let program = "\
import multiprocessing as mp, os, pty, socket, subprocess, tempfile
from multiprocessing import shared_memory
if __name__ == '__main__':
    assert mp.Pool(2).map(abs, [-1, -2]) == [1, 2] and mp.Manager().list([1])[0] == 1
    shared_memory.SharedMemory(create=True, size=64).unlink()
    a, b = socket.socketpair()
    server = socket.create_server(('127.0.0.1', 0))
    socket.create_connection(('localhost', server.getsockname()[1]))
    own, path = socket.socket(socket.AF_UNIX), tempfile.mktemp()
    own.bind(path), own.listen(), socket.socket(socket.AF_UNIX).connect(path)
    pty.openpty()
    os.makedirs('made/here'), os.rename('made', 'moved'), os.rename('app.py', 'moved/app.py')
    assert subprocess.check_output(['git', 'rev-parse', '--show-toplevel'], text=True).strip() == os.getcwd()
";
    everywhere(|subject| {
        subject.project.write("sound.py", program);
        subject.succeeds("python3 sound.py");
    });
}

#[test]
fn a_patch_is_shown_and_not_applied() {
    everywhere(|subject| {
        let patch = "\
diff --git a/app.py b/lib/app.py\nold mode 100644\nnew mode 100755\nrename from app.py\nrename to lib/app.py\n\
--- a/app.py\n+++ b/lib/app.py\n@@ -1 +1 @@\n-x = 1\n+x = 2\n\
diff --git a/tests/test_app.py b/tests/test_app.py\ndeleted file mode 100644\n--- a/tests/test_app.py\n+++ /dev/null\n@@ -1 +0,0 @@\n-# tests\n";
        let with = |patch: &str, script: &str| {
            fs::write(subject.project.beside("patch"), patch).unwrap();
            subject.exec(&["--patch", "../patch"], script)
        };
        let ran = with(patch, "test -x lib/app.py -a ! -e app.py -a ! -e tests/test_app.py && cat lib/app.py");
        assert_eq!((ran.status, ran.text()), (0, "x = 2\n".into()), "{}", ran.stderr);
        assert_eq!(with("--- app.py\n+++ app.py\n@@ -1 +1 @@\n-x = 1\n+x = 3\n", "cat app.py").text(), "x = 3\n");
        assert_eq!(
            with("--- a/app.py\r\n+++ b/app.py\r\n@@ -1 +1 @@\r\n-x = 1\r\n+x = 4", "cat app.py").text(),
            "x = 4\n"
        );
        for bad in ["", &patch.replace("x = 1", "x = 9"), "--- /dev/null\n+++ b/../../up\n@@ -0,0 +1 @@\n+x\n"] {
            assert_eq!(with(bad, "true").status, 2, "{bad}");
        }
        assert_eq!(subject.succeeds("cat app.py"), "x = 1\n");
    });
}

#[test]
fn submodules_and_linked_work_trees_answer_git() {
    let library = Project::new(&[("lib.py", "y = 2\n")]);
    let project = Project::new(&[("app.py", "")]);
    project.git(&["-c", "protocol.file.allow=always", "submodule", "add", library.root.to_str().unwrap(), "vendor"]);
    project.git(&["worktree", "add", "../linked"]);
    let head = project.git(&["rev-parse", "HEAD"]);
    let inner = library.git(&["rev-parse", "HEAD"]);
    for backend in ["auto", "portable"] {
        let run =
            |dir, script| project.run(&["-C", dir, "--backend", backend, "exec", "--", "sh", "-c", script]).text();
        assert_eq!(run(".", "cat vendor/lib.py; git -C vendor rev-parse HEAD"), format!("y = 2\n{inner}"));
        assert_eq!(run("../linked", "git rev-parse HEAD"), head);
    }
}

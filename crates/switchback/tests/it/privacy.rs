//! What must not get out under default settings: private values, the user's files, and text that a shell or a forge obeys.

use std::fs::{self, File};

use serde_json::{Value, json};

use crate::project::{BUGGY, Project, RIGHT, Ran, TEST, assert_says, has_overlay, repository};

const READER: &str = "def header(settings):\n    return 'Bearer ' + settings.strip()\n";
/// pytest shortens the long value in its message, and prints the whole of it below.
const READING_TEST: &str = "import pathlib, conf

def test_header():
    text = ''.join(pathlib.Path(name).read_text() for name in ['.env', 'local/db.json'])
    token = text.split('=')[1].split()[0]
    print(text)
    assert conf.header(token) == 'Bearer ' + token, text
";

fn backends() -> impl Iterator<Item = &'static str> {
    ["overlay", "portable"].into_iter().filter(|backend| *backend == "portable" || has_overlay())
}

/// A project whose tests read ignored settings. Each private value in them has `QZ`.
fn with_private_settings() -> Project {
    let project = Project::new(&[("conf.py", READER), ("test_conf.py", READING_TEST), (".gitignore", ".env\nlocal\n")]);
    project.write(".env", "TOKEN=QZa81f03c7d2e94b6a81f03c7d2e94QZb6\nCUSTOMER='QZ Corp'\nDEBUG=true\nPORT=8080\n");
    project.write("local/db.json", r#"{"password": "QZhunter"}"#);
    project
}

#[test]
#[ignore = "second tier: it is slow"]
fn values_of_ignored_settings_are_masked_in_all_that_is_passed_on() {
    let project = with_private_settings();
    project.write("conf.py", READER.replace("Bearer", "Token") + "\nX = 1\n");
    project.commit_as("Use QZhunter, which fixes #12 for @someone");
    let verdict = project.run(&["verify", "--base", "HEAD~", "--markdown", "../verdict.md", "--sarif", "../sarif"]);
    assert_eq!(verdict.status, 1, "{}", verdict.stderr);
    let worker = project.worker(&format!("print({})", Value::from(READER)));
    let healed = project.run(&["--json", "heal", "--no-templates", "--worker-cmd", &worker]);
    healed.ends("fixed");
    let message = project.git(&["log", "-1", "--format=%B", "switchback/heal/main"]);
    let audit = project.run(&["--json", "audit"]).text();
    assert_eq!(project.run(&["report", "--out", "../report.html"]).status, 0);

    let files = ["requests", "verdict.md", "sarif", "report.html"].map(|name| project.read(&format!("../{name}")));
    for text in files.iter().chain(&[verdict.text(), healed.text(), healed.stderr.clone(), message.clone(), audit]) {
        assert!(!text.contains("QZ"), "{text}");
    }
    assert_says(&files[0], &["MASKED_", "DEBUG=true", "PORT=8080"]);
    for text in [message, healed.json()["heal"]["text"].to_string()] {
        assert!(!text.contains("#12") && !text.contains("@someone"), "{text}");
    }
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_patch_may_not_bring_in_an_ignored_credential_and_committed_words_stay_readable() {
    let project = with_private_settings();
    project.write("conf.py", format!("{READER}\nLOGIN = ('me', 'QZhunter')\n"));
    assert_says(&project.verify(&["--static"], "rejected")["findings"], &["secrets", "conf.py"]);

    project.write("conf.py", READER.replace("Bearer", "Token"));
    project.write(".env", project.read(".env") + "HOOK=settings.strip\n");
    project.fix_with(READER, "fixed");
    assert_says(&project.requests()[0]["source"], &["settings.strip()"]);
}

#[test]
fn an_untrusted_file_passes_no_variable_opens_no_port_and_names_no_outside_source() {
    let project = Project::calc();
    let settings =
        "[sandbox]\npass_env = ['DB_PASSWORD']\nhost_ports = [5432]\n[[context.source]]\nrepository = '..'\n";
    project.write("switchback.toml", settings);
    let base = project.commit_as("Configure");
    let exec = |options: &[&str]| {
        let mut command = project.switchback(&[options, &["exec", "--", "sh", "-c", "echo $DB_PASSWORD"]].concat());
        Ran::of(command.env("DB_PASSWORD", "mine"))
    };
    assert_says(exec(&[]).stderr, &["sandbox.pass_env", "sandbox.host_ports", "context.source"]);
    assert_eq!([exec(&[]).text(), exec(&["--trust-from", &base]).text()], ["\n", "mine\n"]);
    project.write("switchback.toml", settings.replace("5432", "5433"));
    project.commit();
    assert_eq!(exec(&["--trust-from", &base]).text(), "\n");

    assert_eq!(project.run(&["init", "--force"]).status, 0);
    let doctor = project.run(&["doctor"]).text();
    assert_says(doctor, &["each test ends the same way"]);
}

#[test]
fn verify_passes_a_variable_that_the_base_and_the_trusted_file_both_name() {
    let settings = "[sandbox]\npass_env = ['DB_PASSWORD']\n";
    let test = format!("import os\nassert os.environ['DB_PASSWORD']\n{TEST}");
    let project = Project::new(&[("calc.py", RIGHT), ("test_calc.py", &test), ("switchback.toml", settings)]);
    project.write("switchback.toml", format!("{settings}processes = 500\n"));
    project.write("calc.py", BUGGY);
    project.run(&["trust"]);
    let verdict = Ran::of(project.switchback(&["--json", "verify"]).env("DB_PASSWORD", "x")).json();
    assert_says(&verdict["findings"], &["test_add", "assert -1 == 5"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn the_action_compares_with_what_was_merged_into_and_trusts_only_that() {
    if !has_overlay() {
        return;
    }
    let needs_a_variable = format!("{TEST}\ndef test_old():\n    import os\n    assert os.environ['DB_PASSWORD']\n");
    let project = Project::new(&[("calc.py", RIGHT), ("test_calc.py", &needs_a_variable), ("test_gone.py", TEST)]);
    let stale = project.commit_as("Base");
    project.git(&["checkout", "--quiet", "-b", "pull"]);
    project.write("NOTES", "words");
    project.commit();
    project.git(&["checkout", "--quiet", "main"]);
    project.git(&["rm", "--quiet", "test_gone.py"]);
    project.write("switchback.toml", "[sandbox]\npass_env = ['DB_PASSWORD']\n");
    project.commit();
    project.git(&["-c", "user.name=Test", "-c", "user.email=test@example.org", "merge", "--no-edit", "pull"]);
    let act = |command: &str| {
        let program = env!("CARGO_BIN_EXE_switchback").strip_suffix("/switchback").unwrap();
        let mut script = project.program("sh");
        script.args(["-c", "PATH=$1:$PATH exec \"$0\""]).arg(repository().join("scripts/action")).arg(program);
        script.envs([("COMMAND", command), ("ARGS", ""), ("PUBLISH", "false"), ("TOKEN", ""), ("DB_PASSWORD", "x")]);
        script.envs([("GITHUB_EVENT_NAME", "pull_request"), ("HEAD_REPOSITORY", "a/b"), ("GITHUB_REPOSITORY", "c/b")]);
        script.envs([("BASE", &stale), ("EVENT_BASE", &stale)]).env("RUNNER_TEMP", project.outer.path());
        script.env("GITHUB_OUTPUT", project.beside("output")).env("GITHUB_STEP_SUMMARY", project.beside("summary"));
        Ran::of(script.env("GITHUB_SHA", project.git(&["rev-parse", "HEAD"]).trim()))
    };
    let ran = act("verify");
    let result: Value = serde_json::from_str(&project.read("../switchback.json")).unwrap();
    assert_eq!((ran.status, &result["files"], &result["already_red"]), (0, &json!(["NOTES"]), &json!([])), "{result}");

    project.write("switchback.toml", "[sandbox]\npass_env = ['DB_PASSWORD', 'OTHER_TOKEN']\n");
    project.git(&["-c", "user.name=Test", "-c", "user.email=test@example.org", "commit", "-a", "--amend", "--no-edit"]);
    assert_says(act("heal").text(), &["not trusted", "OTHER_TOKEN"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn an_agent_finds_its_login_and_writes_nothing_that_lasts() {
    for backend in backends() {
        let project = Project::calc();
        let files = ["user/.claude/login", "user/.profile", "user/notes", "config/my-agent/state", "other/file"];
        for file in files.iter() {
            project.write(&format!("../{file}"), "mine\n");
        }
        let outer = project.outer.path().display();
        let agent = format!(
            "grep mine ~/.claude/login && echo new >>~/.claude/login && mkdir ~/.claude/session ~/.new || exit
             echo new >>$XDG_CONFIG_HOME/my-agent/state && mktemp || exit
             for file in ~/.profile ~/notes {outer}/user/.profile {outer}/other/file {outer}/other/new; do
                 echo new >>$file; chmod 600 $file
             done
             sed -i 's/ - / + /' calc.py"
        );
        let look = |file: &str| {
            let path = project.beside(file);
            (fs::read_to_string(&path).unwrap(), path.metadata().unwrap().permissions())
        };
        let before = files.map(look);
        let args = ["--json", "--backend", backend, "fix", "--no-templates", "--max-calls=1", "--agent", &agent];
        Ran::of(project.switchback(&args).env("HOME", project.beside("user"))).ends("fixed");
        assert_eq!(files.map(look), before, "{backend}");
        for made in ["user/.claude/session", "user/.new", "other/new"] {
            assert!(!project.beside(made).exists(), "{backend}: {made}");
        }
    }
}

#[test]
#[ignore = "second tier: it is slow"]
fn in_a_batch_neither_the_agent_nor_the_tests_can_read_the_fix() {
    for backend in backends() {
        let project = Project::calc();
        let source = project.root.display();
        let tasks = project.beside("tasks.jsonl");
        let look = format!(
            "(git log --all --reflog -p; git cat-file --batch-all-objects --batch; git -C {source} log --all -p; \
             cat {source}/calc.py {}) 2>/dev/null | grep -a 'ANSWE[R]'",
            tasks.display()
        );
        project.write("test_blind.py", format!("import os\ndef test_blind():\n    assert os.system({look:?})\n"));
        let base = project.commit_as("Look around");
        project.git(&["tag", "v1"]);
        project.write("calc.py", format!("{RIGHT}# ANSWER\n"));
        project.commit();
        project.git(&["tag", "v2"]);
        let setup = "test $(git describe --tags) = v1";
        let task = json!({ "id": "a", "repository": "project", "revision": base, "setup": setup, "patch": "ANSWER" });
        fs::write(&tasks, task.to_string()).unwrap();
        let agent = format!("{look} || sed -i 's/ - / + /' calc.py");
        let options = ["--no-templates", "--max-calls=1", "--agent", &agent];
        let ran = project.run(&[&["--json", "--backend", backend, "batch", "../tasks.jsonl"], &options[..]].concat());
        let result = &ran.json()["results"][0];
        assert_eq!((&result["status"], &result["remaining"]), (&json!("fixed"), &json!([])), "{backend}: {result}");
    }
}

#[test]
fn the_environment_hides_the_repository_that_its_task_was_cloned_from() {
    if !has_overlay() {
        return;
    }
    let project = Project::calc();
    project.git(&["clone", "--quiet", ".", "../task"]);
    project.write("../request", json!({ "jsonrpc": "2.0", "id": 1, "method": "places" }).to_string());
    let mut server = project.switchback(&["-C", "../task", "serve", "env"]);
    let places = Ran::of(server.stdin(File::open(project.beside("request")).unwrap())).text();
    assert_says(places, &["/task/.git", "/project/.git", "/project/calc.py"]);
}

/// In a network namespace of the test's own, `192.0.2.1` stands for another host. The first argument says which side runs.
const CALLER: &str = r#"
import socket, subprocess, sys
def listeners(host):
    udp = socket.socket(type=socket.SOCK_DGRAM)
    udp.bind((host, 0))
    return socket.create_server((host, 0)), udp
def call(host, tcp, udp):
    for attempt in (
        lambda: socket.create_connection((host, tcp)),
        lambda: socket.create_connection(('::ffff:' + host, tcp)),
        lambda: socket.socket().sendto(b'x', socket.MSG_FASTOPEN, (host, tcp)),
        lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', (host, udp)),
        lambda: socket.socket(type=socket.SOCK_DGRAM).sendmsg([b'x'], [], 0, (host, udp)),
    ):
        try:
            attempt()
            print(end='+')
        except OSError:
            print(end='-')
    print()
if sys.argv[1] == 'inside':
    own = listeners('127.0.0.1')
    for target in [f'127.0.0.1 {own[0].getsockname()[1]} {own[1].getsockname()[1]}', *sys.argv[2:]]:
        host, tcp, udp = target.split()
        call(host, int(tcp), int(udp))
else:
    outside = {host: listeners(host) for host in ('127.0.0.1', '192.0.2.1')}
    targets = [f'{host} {tcp.getsockname()[1]} {udp.getsockname()[1]}' for host, (tcp, udp) in outside.items()]
    subprocess.run([*sys.argv[2:], sys.executable, __file__, 'inside', *targets], check=True)
"#;

#[test]
fn on_the_portable_back_end_tests_reach_their_own_servers_and_no_others() {
    if !has_overlay() {
        return;
    }
    let project = Project::new(&[("caller.py", CALLER)]);
    let reached = |wrapper: &[&str]| {
        let script = "ip link set lo up && ip address add 192.0.2.1/32 dev lo && python caller.py outside \"$@\"";
        let ran = Ran::of(project.program("unshare").args(["-Urn", "sh", "-c", script, "sh"]).args(wrapper));
        assert_eq!(ran.status, 0, "{}", ran.stderr);
        ran.text()
    };
    assert_eq!(reached(&[]), "+++++\n+++++\n+++++\n");
    let sandboxed = reached(&[env!("CARGO_BIN_EXE_switchback"), "--backend", "portable", "exec", "--"]);
    assert_eq!(sandboxed, "+++++\n-----\n-----\n");
}

#[test]
#[ignore = "second tier: it is slow"]
fn suggested_commands_are_quoted_for_a_shell() {
    let project = Project::new(&[("calc.py", RIGHT), ("test_calc.py", TEST)]);
    project.git(&["checkout", "--quiet", "-b", "a$(touch${IFS}run)'b"]);
    project.write("calc.py", format!("{BUGGY}\nX = 1\n"));
    project.commit();
    let said = project.run(&["heal"]).text();
    let line = said.lines().find(|line| line.trim().starts_with("git show")).unwrap();
    assert_says(Ran::of(project.program("sh").args(["-c", line])).text(), &["+    return a + b"]);
    assert!(!project.root.join("run").exists());
}

#[test]
fn output_that_cannot_be_written_is_an_error() {
    let project = Project::calc();
    project.write("../request", "{}\n");
    for args in [&["gates"][..], &["--json", "runs"], &["--help"], &["exec", "--", "echo"], &["serve", "mcp"]] {
        let mut command = project.switchback(args);
        command.stdin(File::open(project.beside("request")).unwrap()).stdout(File::create("/dev/full").unwrap());
        let ran = Ran::of(&mut command);
        assert_eq!(ran.status, 2, "{args:?}");
        assert_says(ran.stderr, &["cannot write to standard output", "No space left"]);
    }
}

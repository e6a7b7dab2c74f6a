//! `init`, the layers of settings, trust, and what a shell or a pipe expects of a program.

use std::fs;
use std::process::Stdio;

use serde_json::json;

use crate::project::{BUGGY, MANIFEST, Project, RIGHT, Ran, TEST, assert_says, repository};

#[test]
fn init_writes_a_file_that_works_and_keeps_one_that_is_there() {
    let project = Project::calc();
    let done = project.run(&["--json", "init"]).json();
    assert_eq!([&done["suites"][0]["green"], &done["suites"][0]["red"]], [1, 1], "{done:#}");
    assert_says(project.read("switchback.toml"), &["\n[test]\ncommand = [\"python3\", \"-m\", \"pytest\"]\n"]);
    project.fix_with(RIGHT, "fixed");
    // Each example in it is a valid setting.
    let uncommented = |line: &str| {
        line.strip_prefix("# ")
            .filter(|setting| setting.starts_with('[') || setting.contains(" = "))
            .unwrap_or(line)
            .to_owned()
            + "\n"
    };
    let all = String::from_iter(project.read("switchback.toml").lines().map(uncommented));
    project.write("switchback.toml", &all);
    assert_eq!(
        (&project.run(&["--json", "init"]).json()["written"], project.read("switchback.toml")),
        (&json!(false), all)
    );

    let empty = Project::new(&[("README", "")]);
    assert_says(empty.run(&["init"]).stderr, &["no test suite", "init -- "]);
    assert!(!empty.root.join("switchback.toml").exists());
}

#[test]
#[ignore = "second tier: it is slow"]
fn init_finds_each_suite_of_a_monorepo_and_leaves_out_those_that_do_not_run() {
    let project = Project::new(&[
        ("api/pytest.ini", "[pytest]\n"),
        ("api/calc.py", BUGGY),
        ("api/test_calc.py", TEST),
        ("core/Cargo.toml", MANIFEST.1),
        ("core/src/lib.rs", "#[test]\nfn works() {}\n"),
        ("core/examples/demo/Cargo.toml", MANIFEST.1),
        ("tools/pyproject.toml", "[tool.pytest.ini_options]\n"),
    ]);
    let done = project.run(&["--json", "init"]).json();
    let suites = done["suites"]
        .as_array()
        .unwrap()
        .iter()
        .map(|suite| json!([suite["dir"], suite["green"], suite["error"].is_null()]));
    assert_eq!(
        json!(Vec::from_iter(suites)),
        json!([["api", 1, true], ["core", 1, true], ["tools", 0, false]]),
        "{done:#}"
    );
    project.fix_with(RIGHT, "fixed");
}

#[test]
#[ignore = "second tier: needs Node.js"]
fn init_leaves_out_the_scripts_around_npm_test_unless_they_build() {
    let tap = "const n = require('./dist/n.js');\nconsole.log(`1..2\\nok - equal\\n${n ? '' : 'not '}ok - equal`)";
    for (pretest, test, command) in [("sleep 4", tap.replace("dist/", ""), 3), ("sleep 4; cp n.js dist", tap.into(), 2)]
    {
        let manifest = json!({ "scripts": { "pretest": pretest, "test": "node test.js" } }).to_string();
        let source = "module.exports = 1\n";
        let project = Project::new(&[
            ("package.json", &manifest),
            ("n.js", source),
            ("dist/n.js", source),
            ("test.js", &test),
            (".gitignore", "dist"),
        ]);
        let suite = &project.run(&["--json", "init"]).json()["suites"][0];
        assert_eq!(
            (&suite["command"], &suite["green"]),
            (&json!(["npm", "test", "--ignore-scripts"][..command]), &json!(2))
        );
    }
}

#[test]
#[ignore = "second tier: needs Node.js"]
fn init_leaves_out_a_slow_measure_of_coverage() {
    let scripts = json!({ "scripts": { "test": "npm run all", "all": "nyc --reporter text node 'a test.js'" } });
    let project = Project::new(&[
        ("package.json", &scripts.to_string()),
        ("n.js", "module.exports = 1\n"),
        ("a test.js", "console.log(`1..1\\n${require('./n.js') ? '' : 'not '}ok`)"),
        (".gitignore", "node_modules"),
    ]);
    project.write("node_modules/.bin/nyc", "#!/bin/sh\nsleep 4; shift 2; exec \"$@\"\n");
    assert!(project.program("chmod").args(["+x", "node_modules/.bin/nyc"]).status().unwrap().success());
    let suite = &project.run(&["--json", "init"]).json()["suites"][0];
    assert_eq!((&suite["command"], &suite["green"]), (&json!(["npx", "--no", "--", "node", "a test.js"]), &json!(1)));
}

#[test]
fn a_flag_beats_the_environment_which_beats_the_project_which_beats_the_user() {
    let project = Project::calc();
    let policy = |variable: &str, flags: &[&str]| {
        let ran = Ran::of(project.switchback(&[&["fix"], flags].concat()).env("SWITCHBACK_POLICY", variable));
        assert_eq!(ran.status, 2);
        ran.stderr
    };
    project
        .write("../config/switchback/config.toml", "[defaults]\npolicy = \"of-user\"\n[sandbox]\nmemory = \"20 MB\"\n");
    assert_says(policy("", &[]), &["of-user"]);
    project.write("switchback.toml", "[defaults]\npolicy = \"of-project\"\n[sandbox]\nprocesses = 99\n");
    assert_says(policy("", &[]), &["of-project"]);
    assert_says(policy("of-variable", &[]), &["of-variable"]);
    assert_says(policy("of-variable", &["--policy", "of-flag"]), &["of-flag"]);
    let greedy = ["--json", "exec", "--", "python", "-c", "import time; it = b'x' * 99_000_000; time.sleep(60)"];
    assert_eq!(project.run(&greedy).json()["limit"], "memory");
    assert_says(
        Ran::of(project.switchback(&["fix"]).env("SWITCHBACK_MAX_CALLS", "many")).stderr,
        &["SWITCHBACK_MAX_CALLS"],
    );
    project.write("../config/switchback/config.toml", "\n[defaults]\ntime = -1\n");
    assert_says(project.run(&["fix"]).stderr, &["config.toml:3", "defaults.time"]);
}

#[test]
#[ignore = "second tier: it is slow"]
fn a_repository_names_no_worker_and_gets_no_key_until_it_is_trusted() {
    let project = Project::calc();
    let worker = toml::Value::from(project.worker(&format!("print({RIGHT:?})")));
    let settings = format!(
        "[defaults]\ntemplates = false\nworker_cmd = {worker}\n[sandbox]\npass_env = [\"OPENAI_API_KEY\", \"DB_PASSWORD\"]\n"
    );
    project.write("switchback.toml", &settings);
    let seen = || {
        let mut command = project.switchback(&["exec", "--", "sh", "-c", "echo $OPENAI_API_KEY $DB_PASSWORD"]);
        Ran::of(command.env("OPENAI_API_KEY", "users").env("DB_PASSWORD", "projects")).text()
    };
    assert_says(
        project.run(&["fix"]).stderr,
        &["not trusted", "defaults.worker_cmd", "OPENAI_API_KEY", " trust`", "no worker"],
    );
    assert_eq!((seen().trim(), project.requests().len()), ("", 0));
    assert_says(project.run(&["trust"]).text(), &["defaults.worker_cmd"]);
    project.write("switchback.toml", format!("# A comment changes nothing.\r\n{}", settings.replace('\n', "\r\n")));
    project.fix(&[], "fixed");
    assert_eq!(seen().trim(), "users projects");
    project.write("switchback.toml", format!("{settings}host_ports = [1]\n"));
    assert_eq!(seen().trim(), "");
    project.write("switchback.toml", &settings);
    project.run(&["trust", "--revoke"]);
    assert_eq!(seen().trim(), "");

    project.write("../config/switchback/config.toml", "[defaults]\nmax_cost = 1\n");
    project.write("switchback.toml", "[defaults]\nmodel = \"openai/m\"\nbase_url = \"http://127.0.0.1:1\"\nmax_cost = 9.5\n[test]\ncommand = [\"pytest\"]\n");
    let doctor = project.run(&["doctor"]);
    assert_says(&doctor.stderr, &["defaults.model", "defaults.base_url", "defaults.max_cost"]);
    assert_says(doctor.text(), &["not tried"]);
}

#[test]
fn the_published_schema_is_current_and_judges_files_as_the_program_does() {
    let project = Project::calc();
    let schema = repository().join("docs/switchback.schema.json");
    assert_eq!(
        project.run(&["schema"]).text(),
        fs::read_to_string(&schema).unwrap(),
        "write it anew with `switchback schema`"
    );
    let check = "import json, sys, tomllib, jsonschema; jsonschema.validate(tomllib.load(open('switchback.toml', 'rb')), json.load(open(sys.argv[1])))";
    let [own, docs] =
        ["switchback.toml", "docs/settings.md"].map(|file| fs::read_to_string(repository().join(file)).unwrap());
    let documented = docs.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    for (text, is_valid) in
        [(&*own, true), (documented, true), ("[test]\ncomand = []", false), ("[gates]\ngutting = \"no\"", false)]
    {
        project.write("switchback.toml", text);
        let ran = Ran::of(project.program("python").args(["-c", check]).arg(&schema));
        assert_eq!([ran.status == 0, project.run(&["init"]).status == 0], [is_valid; 2], "{text}\n{}", ran.stderr);
    }
}

#[test]
fn each_command_has_examples_that_parse_a_manual_entry_and_completions() {
    let project = Project::plain("empty", &[]);
    let help = project.run(&["--help"]).text();
    let man = project.run(&["man"]).text();
    let listed = help.split("\n\n").find(|part| part.starts_with("Commands:")).unwrap().lines().skip(1);
    for name in listed
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next())
        .filter(|name| *name != "help")
    {
        let help = project.run(&[name, "--help"]).text();
        let examples = Vec::from_iter(help.lines().filter_map(|line| line.strip_prefix("  switchback ")));
        assert!(!examples.is_empty() && man.contains(&format!(".SH \"switchback {name}\"")), "{name}");
        for flag in examples
            .iter()
            .flat_map(|example| example.split(['\'', '|']).next().unwrap().split(" -- ").next().unwrap().split(' '))
        {
            assert!(!flag.starts_with("--") || help.split("Example").next().unwrap().contains(flag), "{name} {flag}");
        }
    }
    project.write("completions", project.run(&["completions", "bash"]).stdout);
    let script = ". ./completions; COMP_WORDS=(switchback heal --pub); COMP_CWORD=2; _switchback switchback --pub heal; echo $COMPREPLY";
    assert_eq!(Ran::of(project.program("bash").args(["-c", script])).text(), "--publish\n");
}

#[test]
fn a_closed_pipe_ends_quietly_and_no_color_is_honoured() {
    let project = Project::plain("empty", &[]);
    for args in [&["man"][..], &["--help"], &["--json", "gates"], &["runs"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran = Ran::of(project.switchback(args).stdout(writer).stderr(Stdio::piped()));
        assert_eq!((ran.status, &*ran.stderr), (0, ""));
    }
    let in_a_terminal = |no_color: &str, command: &str| {
        let mut python = project.program("python");
        python.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])", env!("CARGO_BIN_EXE_switchback"), command]);
        Ran::of(python.env("TERM", "xterm").env("NO_COLOR", no_color).env_remove("CLICOLOR")).stdout.contains(&0x1b)
    };
    for command in ["gates", "show", "--help"] {
        assert_eq!([in_a_terminal("", command), in_a_terminal("1", command)], [true, false], "{command}");
    }
}

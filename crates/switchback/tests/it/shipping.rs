//! What is shipped beside the program: the GitHub Action, the commit hook, and the README's commands.

use std::fs;

use serde_json::{Value, json};

use crate::healing::{broken_by, with_forge};
use crate::project::{BUGGY, Project, RIGHT, Ran, TEST, assert_says, repository, tools};

fn program_folder() -> &'static str {
    env!("CARGO_BIN_EXE_switchback").strip_suffix("/switchback").unwrap()
}

#[test]
#[ignore = "second tier: needs actionlint and shellcheck"]
fn the_action_and_its_workflows_pass_actionlint() {
    let project = Project::quick(&[]);
    let linters = tools().with_file_name("forges/bin");
    let read = |path: &str| fs::read_to_string(repository().join(path)).unwrap();
    project.write("action.yml", read("action.yml"));
    let own = [".github/workflows/ci.yml", ".github/workflows/release.yml"];
    for path in ["examples/workflows/verify.yml", "examples/workflows/heal.yml"].into_iter().chain(own) {
        // Only of a local action can it check the inputs.
        let name = path.rsplit('/').next().unwrap();
        project.write(&format!(".github/workflows/{name}"), read(path).replace("OWNER/switchback@COMMIT", "./"));
    }
    let lint =
        || Ran::of(project.program(linters.join("actionlint")).arg("-shellcheck").arg(linters.join("shellcheck")));
    assert_eq!((lint().status, lint().text()), (0, String::new()));
    let scripts = ["scripts/action", "scripts/waivers", "scripts/install"].map(|script| repository().join(script));
    assert_eq!(Ran::of(project.program(linters.join("shellcheck")).args(scripts)).text(), "");
    project.edit(".github/workflows/heal.yml", "command:", "comand:");
    assert_says(lint().text(), &["comand"]);
}

#[test]
#[ignore = "second tier: needs gh"]
fn the_action_publishes_nothing_for_a_fork_and_refuses_events_that_give_one_secrets() {
    let (project, _) = broken_by(&format!("{BUGGY}\nX = 1\n"));
    let path = format!("{}:{}", program_folder(), with_forge(&project, "gh"));
    let act = |command: &str, event: &str, origin: &str| {
        let mut script = project.program(repository().join("scripts/action"));
        script.envs([
            ("PATH", &*path),
            ("COMMAND", command),
            ("GITHUB_EVENT_NAME", event),
            ("HEAD_REPOSITORY", origin),
        ]);
        script.envs([
            ("GITHUB_REPOSITORY", "us/it"),
            ("PUBLISH", "true"),
            ("TOKEN", "t"),
            ("BASE", "HEAD~7"),
            ("ARGS", "--test test_add"),
        ]);
        script
            .env_remove("GITHUB_SHA")
            .env("RUNNER_TEMP", project.outer.path())
            .env("GITHUB_OUTPUT", project.beside("output"));
        Ran::of(script.env("GITHUB_STEP_SUMMARY", project.beside("summary")))
    };
    for event in ["pull_request_target", "workflow_run"] {
        assert_says(act("verify", event, "them/it").text(), &["::error::"]);
    }
    assert_eq!(act("verify", "pull_request", "them/it").status, 1);
    assert_says(project.read("../summary"), &["Switchback: rejected"]);
    assert_eq!((act("heal", "pull_request", "them/it").status, project.beside("forge.json").exists()), (0, false));
    assert_eq!(act("heal", "push", "").status, 0);
    assert_says(
        project.read("../forge.json") + &project.read("../summary") + &project.read("../output"),
        &["\"pull\"", "### Evidence", "status=0"],
    );
}

#[test]
#[ignore = "second tier: needs gh"]
fn only_another_maintainer_can_waive_from_the_pull_request() {
    let project = Project::quick(&[("requirements.txt", "")]);
    let path = format!("{}:{}", program_folder(), with_forge(&project, "gh"));
    project.write("requirements.txt", "rich\n");
    let id = project.judge(&["check"], "review")["findings"][0]["id"].as_str().unwrap().to_owned();
    let run = |script: &str| {
        let mut script = project.program(repository().join("scripts").join(script));
        script.envs([("PATH", &*path), ("GITHUB_REPOSITORY", "o/r"), ("HEAD_REPOSITORY", "them/r")]);
        script.envs([("GITHUB_EVENT_NAME", "pull_request"), ("PULL_REQUEST", "1"), ("BASE", "HEAD"), ("TOKEN", "")]);
        script.envs([("COMMAND", "verify"), ("ARGS", "--static")]).env("RUNNER_TEMP", project.outer.path());
        script.env("WAIVERS", project.beside("switchback-waivers")).env("GITHUB_OUTPUT", project.beside("output"));
        Ran::of(script.env("GITHUB_STEP_SUMMARY", project.beside("summary")))
    };
    let user = |login: &str| json!({"login": login, "__typename": "User"});
    let remark = |login: &str, body: &str, editors: &[&str]| {
        let edits = Vec::from_iter(editors.iter().map(|editor| json!({"editor": user(editor)})));
        json!({"author": user(login), "body": body, "userContentEdits": {"totalCount": edits.len(), "nodes": edits}})
    };
    let status_with = |comments: &[Value], reviews: &[Value]| {
        let permissions = json!({"author": "admin", "keeper": "write", "reader": "read"});
        let all =
            json!({"author": user("author"), "permissions": permissions, "comments": comments, "reviews": reviews});
        project.write("../discussion.json", all.to_string());
        assert_eq!(run("waivers").text(), "");
        run("action").status
    };
    let command = format!("/switchback waive {id} we need $(touch ran) it");
    let mut dismissed = remark("keeper", &command, &[]);
    dismissed["state"] = json!("DISMISSED");
    let without_effect = [
        remark("author", &command, &[]),
        remark("reader", &command, &[]),
        remark("keeper", &command, &["keeper", "author", "keeper"]),
        remark("keeper", &format!("> {command}\n```\n{command}\n```\n<!--\n{command}\n-->"), &[]),
        remark("keeper", &format!("/switchback waive {id}"), &[]),
    ];
    assert_eq!(status_with(&without_effect, &[dismissed]), 3);
    let valid = remark("keeper", &format!("Fine.\r\n{command}\r\n"), &["keeper"]);
    assert_eq!(status_with(&[remark("reader", "Hello", &[]), valid.clone()], &[]), 0);
    assert_eq!(status_with(&[], &[valid]), 0);
    assert_says(project.read("../switchback.json"), &["keeper: we need $(touch ran) it"]);
    assert!(!project.root.join("ran").exists());

    project.write("../discussion.json", "not an answer");
    assert_says(run("waivers").text(), &["::warning::"]);
    assert_eq!(run("action").status, 3);
}

#[test]
#[ignore = "second tier: needs pre-commit"]
fn the_hook_stops_a_commit_that_breaks_a_layer() {
    let hooks = Project::quick(&[(
        ".pre-commit-hooks.yaml",
        &fs::read_to_string(repository().join(".pre-commit-hooks.yaml")).unwrap(),
    )]);
    let config = format!(
        "repos: [{{repo: {}, rev: \"{}\", hooks: [{{id: switchback-check}}]}}]",
        hooks.root.display(),
        hooks.commit_as("Release")
    );
    let layers = "[architecture]\nlayers = [\"web.py\", \"core.py\"]\n";
    let project = Project::quick(&[
        ("web.py", ""),
        ("core.py", ""),
        ("switchback.toml", layers),
        (".pre-commit-config.yaml", &config),
    ]);
    let sh = |line: &str| {
        let line = format!("PATH={}:$PATH; {line}", program_folder());
        Ran::of(project.program("sh").args(["-c", &line]).env("PRE_COMMIT_HOME", project.beside("pre-commit")))
    };
    let commit = "git -c user.name=Test -c user.email=test@example.org commit -am Change";
    assert_eq!(sh(&format!("pre-commit install && echo 'import core' >web.py && {commit}")).status, 0);
    let refused = sh(&format!("echo >web.py; echo 'import web' >core.py; {commit}"));
    assert_ne!(refused.status, 0);
    assert_says(refused.stderr, &["layers", "core.py:1"]);

    assert_eq!(sh("git checkout --quiet --orphan first && git add --all").status, 0);
    assert_says(sh(commit).stderr, &["layers", "core.py:1"]);
    assert_eq!(sh(&format!("echo >core.py; {commit}")).status, 0);
}

/// The first block also installs the program and runs these tests, so only its `fix` is run.
#[test]
#[ignore = "second tier: it is slow"]
fn the_commands_of_the_readme_work() {
    let readme = fs::read_to_string(repository().join("README.md")).unwrap();
    let blocks = |language: &str| {
        Vec::from_iter(readme.split(&format!("```{language}\n")).skip(1).map(|part| part.split("```").next().unwrap()))
    };
    let example = Project::plain("checkout", &[]);
    assert_eq!(Ran::of(example.program("cp").arg("-r").arg(repository().join("examples")).arg(".")).status, 0);
    let project = Project::quick(&[("calc.py", RIGHT), ("test_calc.py", TEST)]);
    project.write("calc.py", format!("{BUGGY}\nX = 1\n"));
    project.commit();
    project.git(&["config", "user.name", "Test"]);
    project.git(&["config", "user.email", "test@example.org"]);
    let sh = |project: &Project, line: &str| {
        let line = format!("PATH={}:$PATH; {}", program_folder(), line);
        let ran = Ran::of(project.program("sh").args(["-c", &line]));
        assert_eq!(ran.status, 0, "{line}\n{}{}", ran.text(), ran.stderr);
        ran.text()
    };
    let said = sh(&example, blocks("sh")[0].lines().find(|line| line.starts_with("switchback")).unwrap());
    assert_says(said, &Vec::from_iter(blocks("diff")[0].lines()));
    blocks("sh")[1].lines().for_each(|line| _ = sh(&project, line));
    assert_says(project.read("calc.py"), &[RIGHT]);
}

#[test]
fn the_action_installs_a_release_that_has_its_checksum_and_builds_any_other_commit() {
    let version = env!("CARGO_PKG_VERSION");
    let project = Project::plain("site", &[("top/bin/switchback", "released")]);
    let archive = format!("switchback-{version}-{}-{}.tar.gz", std::env::consts::ARCH, std::env::consts::OS);
    let release = format!(
        "mkdir -p download/v{version} tools && cd download/v{version} && tar -czf {archive} -C ../.. top && \
         sha256sum {archive} >SHA256SUMS && echo abc123 >COMMIT && ln -s /bin/echo ../../tools/cargo && ln -s /bin/true ../../tools/rustup"
    );
    assert_eq!(Ran::of(project.program("sh").args(["-c", &release])).status, 0);
    let install = |revision: &str| {
        let prefix = project.root.join(revision);
        let mut script = project.program(repository().join("scripts/install"));
        script.arg(format!("file://{}", project.root.display())).arg(revision).arg(&prefix);
        let ran = Ran::of(script.env("PATH", format!("{}/tools:/usr/bin:/bin", project.root.display())));
        (ran.status, prefix.join("bin/switchback").exists(), ran.text().contains("install --locked"))
    };
    assert_eq!(install("abc123"), (0, true, false));
    assert_eq!(install("main"), (0, false, true));
    project.write(&format!("download/v{version}/{archive}"), "something else");
    assert_eq!(install(&format!("v{version}")), (2, false, false));
}

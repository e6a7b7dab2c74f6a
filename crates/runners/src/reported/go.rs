//! `go test -json`. A test is `FOLDER::Name/subtest`, and a package is a group.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use switchback_events::{Error, FailureKind, Frame, Result};
use switchback_sandbox::{Command, Exit, View};

use super::{Dialect, Job, Reported, insert_after, seconds};
use crate::report::cut_short;
use crate::runner::Kind;
use crate::{Spec, Status, TestResult};

/// Of each test's output, in bytes.
const KEPT: usize = 16 << 10;

pub(crate) const KIND: Kind = Kind {
    markers: &["go.mod"],
    named_in: |spec| spec.runs("go") && spec.runs("test"),
    evidence: |start, spec| u8::from(spec.argv.is_empty() && spec.read(start, "go.mod").is_some()),
    set_up: |_, view, mut spec: Spec| {
        if spec.argv.is_empty() {
            spec.argv = ["go", "test", "./..."].map(String::from).into();
        }
        let go = spec.argv.iter().find(|word| word.ends_with("go")).map_or("go", String::as_str);
        let missing =
            |error: Error| if error.hint.is_none() { error.hint("install Go, or put go on the PATH") } else { error };
        let cache = PathBuf::from(
            spec.ask(view, &[go, "env", "GOCACHE"]).map_err(missing)?.lines().next_back().unwrap_or_default(),
        );
        // Go would make this folder itself. Without it, no build could be kept.
        if cache.is_absolute() && spec.var("GOCACHE").is_none() {
            let _ = std::fs::create_dir_all(&cache);
        }
        spec.env.insert("GOPROXY".into(), "off".into());
        Ok(Box::new(Reported { spec, dialect: &GO, build_dirs: vec![cache] }))
    },
};

static GO: Dialect = Dialect { prepare, read, build_only: Some(("test", "-exec=true")) };

fn prepare(command: &mut Command, job: &mut Job<'_, '_>) -> Result<()> {
    let mut options = vec!["-json".to_owned(), "-count=1".into()];
    if let Some(chosen) = job.chosen() {
        let names: BTreeSet<_> = chosen.iter().filter_map(|(_, name)| name.split('/').next()).collect();
        options.push(format!("-run=^({})$", Vec::from_iter(names).join("|")));
        options.extend((job.plan.seed > 0).then(|| format!("-shuffle={}", job.plan.seed)));
    }
    insert_after(command, "test", options);
    let to_channel =
        ["sh".into(), "-c".into(), r#"exec "$@" >"$0""#.into(), job.view.port().join(View::CHANNEL).into()];
    command.argv.splice(..0, to_channel);
    Ok(())
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Event {
    action: String,
    package: String,
    /// The package that a compiler's message is about.
    import_path: String,
    failed_build: String,
    test: String,
    output: String,
    elapsed: f64,
}

/// A test, or with an empty name a package.
#[derive(Default)]
struct Account {
    output: String,
    end: Option<Event>,
}

pub(super) fn read(job: &mut Job<'_, '_>) -> Result<()> {
    let (mut accounts, mut builds) = (BTreeMap::<_, Account>::new(), HashMap::<_, String>::new());
    for line in std::mem::take(&mut job.lines) {
        // Before Go 1.24, a build's failure is not JSON.
        let event = serde_json::from_str(&line).unwrap_or(Event {
            action: "build-output".into(),
            output: line + "\n",
            ..Event::default()
        });
        if event.action.starts_with("build-") {
            *builds.entry(event.import_path).or_default() += &event.output;
            continue;
        }
        let account = accounts.entry((event.package.clone(), event.test.clone())).or_default();
        let is_framing = ["=== ", "--- "].iter().any(|it| event.output.trim_start().starts_with(it));
        match event.action.as_str() {
            "output" if account.output.len() < KEPT && !is_framing => account.output += &event.output,
            // What a test prints can look like a verdict, so a failure is never taken back.
            "pass" | "fail" | "skip" if account.end.as_ref().is_none_or(|it| it.action != "fail") => {
                account.end = Some(event)
            }
            _ => {}
        }
    }
    let mut places = HashMap::new();
    let is_open = |account: &Account| account.end.as_ref().is_none_or(|it| it.action == "fail");
    let troubled: BTreeSet<_> =
        accounts.iter().filter(|(key, it)| !key.1.is_empty() && is_open(it)).map(|(key, _)| &key.0).collect();
    for ((package, name), account) in &accounts {
        let (folder, tests) = places.entry(package).or_insert_with(|| survey(job, package));
        let end = account.end.as_ref();
        let status = match (end.map(|it| it.action.as_str()), name.is_empty()) {
            (Some("skip"), _) => Status::Skipped,
            (Some("pass"), _) => Status::Passed,
            (_, true) if troubled.contains(package) => Status::Passed,
            (_, true) => {
                let built = end.and_then(|it| builds.get(&it.failed_build)).cloned().unwrap_or_default();
                job.failed(FailureKind::Unloadable, &format!("{built}{}{}", job.output, account.output), "")
            }
            (None, false) if !matches!(job.exit, Exit::Code(_)) => {
                Status::Failed(cut_short(job.exit, job.plan.patience.test, &account.output))
            }
            (None, false) => {
                job.failed(FailureKind::Crashed, &format!("the test's process ended\n{}", account.output), folder)
            }
            (Some(_), false) => job.failed(FailureKind::Failed, &account.output, folder),
        };
        let shown = if folder.is_empty() { "." } else { folder };
        let id = if name.is_empty() { shown.to_owned() } else { format!("{shown}::{name}") };
        let (place, took) =
            (name.split('/').next().and_then(|it| tests.get(it)).cloned(), seconds(end.map_or(0.0, |it| it.elapsed)));
        job.report.record(id.into(), TestResult { group: name.is_empty(), place, took, ..TestResult::new(status) });
    }
    Ok(())
}

/// A package's folder, and where each of its tests is defined.
fn survey(job: &Job<'_, '_>, package: &str) -> (String, HashMap<String, Frame>) {
    let text = |path: &str| String::from_utf8_lossy(&job.state.read(path).unwrap_or_default()).into_owned();
    let within = |manifest: &str| {
        let content = text(manifest);
        let module = content
            .lines()
            .find_map(|line| line.trim_start_matches('\u{feff}').strip_prefix("module"))?
            .split_whitespace()
            .next()?;
        let inside = Path::new(package).strip_prefix(module.trim_matches('"')).ok()?;
        Some((
            module.len(),
            Path::new(manifest).with_file_name("").join(inside).components().as_path().to_str()?.to_owned(),
        ))
    };
    let manifests = job.state.files().filter(|path| Path::new(path).ends_with("go.mod"));
    let folder = manifests.filter_map(within).max().map_or(package.to_owned(), |(_, folder)| folder);
    let mut tests = HashMap::new();
    for path in
        job.state.files().filter(|it| it.ends_with("_test.go") && Path::new(it).parent() == Some(folder.as_ref()))
    {
        for (line, text) in (1..).zip(text(path).lines()) {
            let name = text.strip_prefix("func ").and_then(|it| it.split('(').next());
            tests.extend(name.map(|name| (name.to_owned(), Frame { path: path.to_owned(), line })));
        }
    }
    (folder, tests)
}

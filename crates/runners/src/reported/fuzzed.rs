use std::sync::Arc;

use switchback_languages::Language;
use switchback_sandbox::Sandbox;
use switchback_state::{Base, Project};

use super::*;
use crate::Timeouts;

/// Each sample has a failure in `source`, which is found if this build has that file's language.
/// Whatever is made of them, a command that failed never looks green.
fn check(source: &str, samples: &[&str], read: impl Fn(&mut CommandRun<'_, '_>, &str)) {
    let root = tempfile::tempdir().unwrap();
    let pins = tempfile::tempdir().unwrap();
    for (path, text) in
        [("go.mod", "module m\n"), ("a_test.go", "func TestA(t *testing.T) {}\n"), ("A.java", ""), ("a.js", "")]
    {
        std::fs::write(root.path().join(path), text).unwrap();
    }
    let base = Arc::new(Base::pin(Project::at(root.path()).unwrap(), pins.path(), &Cancel::default()).unwrap());
    let sandbox = Sandbox::new(base.clone(), SandboxSettings::default()).unwrap();
    let state = &State::of(base);
    let time = TimeLimit::default();
    let view = &mut sandbox.view(state, None).unwrap();
    let runner = &Reported::new(Spec::default(), &any::ANY, Vec::new());
    let plan = &TestPlan::whole(Timeouts::new(time, time, time));
    switchback_fuzz::fuzz(samples, 2000, |text| {
        let output = text.into();
        let lines = text.lines().map(String::from).collect();

        let mut job = CommandRun { output, lines, exit: Exit::Code(1), ..CommandRun::new(view, state, runner, plan) };
        read(&mut job, text);
        if samples.contains(&text) {
            let is_placed = job.report.failures().any(|(_, failure)| !failure.frames.is_empty());
            assert_eq!(is_placed, Language::of(source.as_ref()).is_some());
        }
        job.account_for_exit(time);
        assert!(job.report.failures().count() > 0);
        assert!(
            job.report.failures().flat_map(|(_, result)| &result.frames).all(|frame| state.mode(&frame.path).is_some())
        );
    });
}

#[test]
fn tap() {
    let sample = "TAP version 14\n    ok 1 - in\n    1..1\nok 1 - a # SKIP no\nnot ok 2 - b \\# c\n  ---\n  at: f (a.js:3:1)\n  ...\n1..2\nBail out!\n";
    check("a.js", &[sample], |job, _| tap::read(job));
}

#[test]
fn junit() {
    let sample = r#"<?xml version="1.0"?><testsuite name="s"><testcase classname="A$B" name="t()" time="0.5">
        <failure message="a &lt; b">at A.t(A.java:7)<![CDATA[x]]></failure></testcase><testcase name="u"><skipped/></testcase></testsuite>"#;
    check("A.java", &[sample], junit::read);
}

#[test]
fn go() {
    let sample = r#"{"Action":"output","Package":"m","Test":"TestA/x","Output":"    a_test.go:4: no\n"}
        {"Action":"fail","Package":"m","Test":"TestA/x","Elapsed":0.1}
        {"Action":"build-output","ImportPath":"m/b","Output":"./a_test.go:1:2: undefined\n"}
        {"Action":"fail","Package":"m/b","FailedBuild":"m/b"}"#;
    check("a_test.go", &[sample], |job, _| go::read(job).unwrap());
}

#[test]
fn javascript() {
    let jest = r#"{"testResults":[{"name":"a.js","status":"failed","message":"","assertionResults":[{"ancestorTitles":["a"],"title":"b",
        "status":"failed","failureMessages":["at f (a.js:2:1)"],"location":{"line":2},"duration":3}]}]}"#;
    check("a.js", &[jest], javascript::read_results);
    let node = r#"{"file":"file://a.js","line":1,"titles":["a"],"group":false,"status":"failed","message":"at a.js:2:1","duration":1.5}"#;
    check("a.js", &[node], |job, _| (javascript::NODE.read)(job).unwrap());
}

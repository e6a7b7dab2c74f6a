//! Runs an arbitrary test command. Results come from the JUnit XML that it writes, or else from the TAP that it prints,
//! or else from its exit status. Maven, Gradle and cargo-nextest are run this way, with a few extra options.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use switchback_events::{FailureKind, PseudoTest, RepoPath, TestId};
use switchback_languages::Source;
use switchback_sandbox::{Command, Exit, View};
use switchback_state::State;
use switchback_text as text;

use super::servers::Server;
use super::{CommandRun, ReportFormat, Reported, insert_after, junit, tap};
use crate::cargo::DRIVER_TEST;
use crate::error::Result;
use crate::runner::RunnerKind;
use crate::settings::{SettingsFiles, all_settings, has_any, lines};
use crate::{Mode, Runner, Spec, TestResult, TestStatus};

pub(super) const NEXTEST_SETTINGS: &str = "[profile.default.junit]\npath = \"switchback.xml\"\n";
/// Regular expressions that match parts of TAP and of JUnit XML.
pub(crate) const REPORT_PATTERNS: &[&str] = &[r"^(\\n|\x16)*(TAP version \d|1\.\.\d+|ok \d+ - )", "<testcase "];
/// Settings which suggest that Surefire must run the tests in a separate JVM.
const OWN_JVM: &[&str] = &[
    "argLine",
    "forkCount",
    "forkMode",
    "forkNode",
    "forkedProcess",
    "reuseForks",
    "surefire.timeout",
    "<jvm>",
    "-Djvm=",
    "environmentVariables",
    "workingDirectory",
    "<module>",
];
/// Each build tool's project file, and its test command.
const BUILDERS: &[(&str, &str)] = &[
    ("pom.xml", "mvn --offline --batch-mode test"),
    ("gradlew", "./gradlew --offline --no-daemon test"),
    ("build.gradle", "gradle --offline --no-daemon test"),
    ("build.gradle.kts", "gradle --offline --no-daemon test"),
    ("settings.gradle", "gradle --offline --no-daemon test"),
    ("settings.gradle.kts", "gradle --offline --no-daemon test"),
];

pub(crate) const JAVA: RunnerKind = RunnerKind {
    markers: &["pom.xml", "build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"],
    strong_markers: &[],
    covers_subfolders: |_, _| true,
    settings: SettingsFiles {
        names: &["pom.xml", "*.gradle", "*.gradle.kts", ".mvn/**", "junit-platform.properties"],
        beside_marker: None,
        read: java_settings,
    },
    report_patterns: &[],
    named_in: |spec| is_maven(spec) || is_gradle(spec),
    evidence: |start, spec| u8::from(spec.argv.is_empty() && builder(start, spec).is_some()),
    set_up: |start, _, mut spec| {
        if spec.argv.is_empty() {
            spec.argv = builder(start, &spec).unwrap_or_default().split(' ').map(String::from).collect();
        }
        // No build is cached, but the output of the user's own build must look older than the sources.
        let build_dirs = vec![start.base().project.root.join(&spec.dir).join("target")];
        let format = if is_maven(&spec) { &MAVEN } else { &ANY };
        Ok(Reported::boxed(spec, format, build_dirs))
    },
};

/// Whether a folder is where Maven or Gradle builds a project.
pub(crate) fn is_java_output(state: &State, folder: &Path) -> bool {
    let has_project = JAVA.markers.iter().any(|marker| state.has_file(folder.with_file_name(marker)));
    has_project && ["target", "build", ".gradle"].iter().any(|name| folder.ends_with(name))
}

fn java_settings(name: &str, text: &str) -> Vec<String> {
    const OF_GRADLE: &[&str] = &["exclude", "ignorefailures", "enabled", "onlyif", "filter", "includetests"];
    const OF_MAVEN: &[&str] = &["skiptests", "test.skip", "failure.ignore", "testsourcedirectory"];
    if name.contains(".gradle") {
        return lines(text, |_, line| has_any(line, OF_GRADLE));
    } else if name != "pom.xml" {
        return all_settings(name, text);
    }
    let mut is_in_surefire = false;
    lines(text, |_, line| {
        let is_edge = line.starts_with("<plugin>") || line.starts_with("</plugin>");
        if is_edge || line.starts_with("<artifactId>") {
            is_in_surefire = has_any(line, &["surefire"]);
        }
        !is_edge && (is_in_surefire && !has_any(line, &["version", "artifactid"]) || has_any(line, OF_MAVEN))
    })
}

pub(crate) fn command(spec: Spec) -> Box<dyn Runner> {
    Reported::boxed(spec, &ANY, Vec::new())
}

pub(crate) fn nextest(mut spec: Spec, build_dirs: Vec<PathBuf>) -> Box<dyn Runner> {
    spec.env.insert("CARGO_NET_OFFLINE".into(), "true".into());
    Reported::boxed(spec, &NEXTEST, build_dirs)
}

fn builder(start: &State, spec: &Spec) -> Option<&'static str> {
    BUILDERS.iter().find(|(file, _)| spec.read(start, file).is_some()).map(|(_, builder)| *builder)
}

pub(super) static ANY: ReportFormat =
    ReportFormat { can_select_files: takes_classes, ..ReportFormat::new(prepare, read) };

static MAVEN: ReportFormat = ReportFormat {
    failure_in: failure_of_class,
    traced_file: "A.java",
    traces_in_one_process: true,
    can_select_files: takes_classes,
    server: Some(Server { suits: suits_server, takes: compiles_alone, prepare: prepare_server, read: read_server }),
    ..ReportFormat::new(prepare, read)
};

/// The file of the class whose results Surefire sums up in this line, if they have a failure.
fn failure_of_class(line: &str, state: &State, _spec: &Spec, _root: &Path) -> Option<TestId> {
    let (_, class) = line.split_once("<<< FAILURE!")?.1.split_once("- in ")?;
    Some(junit::source_of(state, class.trim())?.as_str().into())
}

/// The server gives tests the properties that are set as `-DNAME=VALUE`, and no settings of Surefire's.
fn suits_server(base: &State, spec: &Spec) -> bool {
    let has_other_form = spec.argv.iter().any(|word| word == "-D" || word.starts_with("--define"));
    !has_other_form && !has_setting(base, spec, OWN_JVM) && !has_setting(base, spec, &["<systemPropert"])
}

/// Whether no other class has to be compiled again after the change to a file.
fn compiles_alone(state: &State, path: &RepoPath) -> bool {
    let parse = |bytes| Source::parse(path, bytes?).filter(|_| path.extension() == "java");
    let Some((old, new)) = parse(state.base().read(path)).zip(parse(state.read(path))) else { return false };
    // No other class uses one that is added at the end.
    let keeps_interface = new.outside_bodies(&[]).starts_with(&old.outside_bodies(&[]));
    keeps_interface || old.nodes.iter().any(|node| node.test) && !is_used_elsewhere(state, &old)
}

/// Whether another Java file names one of this file's classes. It may have a copy of their constants.
fn is_used_elsewhere(state: &State, source: &Source) -> bool {
    let classes: Vec<_> = source.nodes.iter().filter(|node| node.defines() && node.scope().is_empty()).collect();
    let has = |code: &[u8], name: &str| {
        memchr::memmem::find(code, name.as_bytes()).is_some() && text::identifiers(code).contains(name)
    };
    let others = state.files().filter(|path| path.extension() == "java" && **path != *source.path);
    others.filter_map(|path| state.read(path)).any(|code| classes.iter().any(|class| has(&code, class.name())))
}

fn prepare_server(command: &mut Command, _spec: &Spec, _view: &View<'_>) {
    const SCRIPT: &str = r#"log=${TMPDIR:-/tmp}/switchback-maven.log
        MAVEN_OPTS="-XX:TieredStopAtLevel=1 $MAVEN_OPTS" "$@" --batch-mode -X -DskipTests >"$log" </dev/null &&
        exec "${JAVA_HOME:+$JAVA_HOME/bin/}java" -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xmx768m \
            "$SWITCHBACK_SERVER/MavenServer.java" "$log" $(cat .mvn/maven.config 2>/dev/null) "$@""#;
    command.argv.splice(..0, ["sh", "-c", SCRIPT, "sh"].map(Into::into));
}

fn read_server(job: &mut CommandRun<'_, '_>) -> Result<()> {
    for line in std::mem::take(&mut job.lines) {
        match line.strip_prefix("error ") {
            Some(error) => {
                let status = job.failed(FailureKind::Unloadable, error, "");
                job.report.record(PseudoTest::Run.id(), TestResult::group(status));
            }
            None => junit::read(job, &line),
        }
    }
    Ok(())
}

static NEXTEST: ReportFormat = ReportFormat {
    prepare: |command, job| {
        let settings =
            format!("--tool-config-file=switchback:{}", job.view.channel_dir().join("nextest.toml").display());
        let goes_on = job.spec.argv.iter().all(|word| !word.contains("fail")).then(|| "--no-fail-fast".to_owned());
        let driver = job.plan.driven_file().map(|_| DRIVER_TEST.to_owned());
        insert_after(command, "run", goes_on.into_iter().chain([settings]).chain(driver));
        prepare(command, job)
    },
    read: |job| {
        read(job)?;
        job.report.tests.retain(|id, _| id.name() != DRIVER_TEST);
        Ok(())
    },
    build_only: Some(|command, _, _| insert_after(command, "run", ["--no-run".into()])),
    ..ReportFormat::new(prepare, read)
};

fn prepare(command: &mut Command, job: &mut CommandRun<'_, '_>) -> Result<()> {
    // One module's red test must not hide the others' tests.
    if is_maven(job.spec) {
        command.argv.extend(["-Dmaven.test.failure.ignore=true", "-DtrimStackTrace=false"].map(Into::into));
        if job.plan.mode == Mode::Trace {
            let order = if job.plan.reorder { "reversealphabetical" } else { "alphabetical" };
            command.argv.push(format!("-Dsurefire.runOrder={order}").into());
        }
        if let Some(classes) = chosen_classes(job) {
            // The last two are the same option for old and new versions of Surefire. It is needed because other modules
            // have none of these classes.
            let options =
                [&format!("-Dtest={classes}"), "-DfailIfNoTests=false", "-Dsurefire.failIfNoSpecifiedTests=false"];
            command.argv.extend(options.map(Into::into));
        }
        if job.plan.mode == Mode::Fast && !has_setting(job.state, job.spec, OWN_JVM) {
            command.argv.push("-DforkCount=0".into());
        }
        // Turn off the JVM's optimising compiler: Maven exits before it would pay off.
        let options = format!("-XX:TieredStopAtLevel=1 {}", job.spec.var("MAVEN_OPTS").unwrap_or_default());
        command.env.push(("MAVEN_OPTS".into(), Some(options.into())));
    } else if is_gradle(job.spec) {
        // As a property, it is ignored by versions that have no such cache.
        command.argv.extend(["--continue", "-Dorg.gradle.configuration-cache=false", "--init-script"].map(Into::into));
        command.argv.push(job.view.channel_dir().join("init.gradle").into());
        command.env.push(("SWITCHBACK_CLASSES".into(), chosen_classes(job).map(Into::into)));
    }
    if job.spec.var("PYTHONHASHSEED").is_none() {
        command.env.push(("PYTHONHASHSEED".into(), Some(job.plan.seed.to_string().into())));
    }
    job.script_output(r#": >"$1""#, &[&job.scratch.clone()])?;
    // File timestamps are coarse, so wait until a new report would be newer than the marker file.
    std::thread::sleep(Duration::from_millis(12));
    Ok(())
}

/// Whether Maven's settings or the command mention one of `names`.
fn has_setting(state: &State, spec: &Spec, names: &[&str]) -> bool {
    let is_setting = |path: &&RepoPath| path.ends_with("pom.xml") || path.ends_with("maven.config");
    let files = state.files().filter(is_setting).filter_map(|path| state.read(path));
    let mut texts = files.map(|bytes| text::decode(&bytes)).chain(spec.argv.iter().cloned());
    texts.any(|settings| names.iter().any(|name| settings.contains(name)))
}

fn is_maven(spec: &Spec) -> bool {
    spec.runs("mvn") || spec.runs("mvnw")
}

fn is_gradle(spec: &Spec) -> bool {
    spec.runs("gradle") || spec.runs("gradlew")
}

/// Whether the command is Maven's or Gradle's, and selects no tests of its own.
fn takes_classes(spec: &Spec) -> bool {
    let selects = |word: &String| word.starts_with("-Dtest=") || word.starts_with("--tests");
    (is_maven(spec) || is_gradle(spec)) && !spec.argv.iter().any(selects)
}

/// Returns the classes of the selected tests or else of the files in focus, as Surefire patterns. `None` if there are
/// too many, if a name is not that of a class, or if the user's command already selects tests.
fn chosen_classes(job: &CommandRun<'_, '_>) -> Option<String> {
    let in_focus = || job.plan.focus.files.iter().filter_map(|path| path.file_name().strip_suffix(".java")).collect();
    let classes: BTreeSet<_> =
        job.chosen().map_or_else(in_focus, |tests| tests.into_iter().map(|(class, _)| class).collect());
    let is_ours = (1..=100).contains(&classes.len()) && takes_classes(job.spec);
    let patterns = |class| junit::source_of(job.state, class).map(|_| format!("{0},{0}$*", junit::stem(class)));
    is_ours
        .then(|| Some(Vec::from_iter(classes.into_iter().map(patterns).collect::<Option<BTreeSet<_>>>()?).join(",")))?
}

fn read(job: &mut CommandRun<'_, '_>) -> Result<()> {
    const FIND: &str = r#"mark=$1; shift; find "$@" \( -name node_modules -o -name .git -o -name .venv \) -prune -o \
        -name '*.xml' -type f -newer "$mark" -exec sh -c 'for f; do printf "\0%s\0" "$f"; cat "$f"; done' sh {} +"#;
    let words = job.spec.argv.iter().flat_map(|word| word.split([' ', '=', '>']));
    let named = words
        .chain(job.spec.env.values().map(String::as_str))
        .filter(|word| word.starts_with('/') && word.ends_with(".xml"));
    let places: Vec<PathBuf> =
        [job.scratch.clone(), job.view.root().into()].into_iter().chain(named.map(Into::into)).collect();
    let found = job.script_output(FIND, &places.iter().map(PathBuf::as_path).collect::<Vec<_>>())?;
    let fields: Vec<_> = found.split('\0').skip(1).collect();
    // Sort the reports, since tests with the same name are numbered in the order in which they are read.
    let mut reports = fields.as_chunks::<2>().0.to_vec();
    reports.sort();
    for [path, xml] in reports {
        // Skip a report that is one of the state's own files: it says nothing about this run.
        if job.state.read(job.relative(path)).is_none_or(|own| own.trim_ascii() != xml.as_bytes().trim_ascii()) {
            junit::read(job, xml);
        }
    }
    if job.report.tests.is_empty() {
        tap::read(job);
    }
    if job.report.tests.is_empty() && job.exit == Exit::Code(0) {
        job.report.record(PseudoTest::ExitStatus.id(), TestResult::new(TestStatus::Passed));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEST: &str = "class ATest {\n    static final int SIZE = 1;\n    @Test void works() {}\n}\n";

    #[test]
    fn a_class_of_tests_is_used_by_one_that_names_it() {
        let source = Source::parse(RepoPath::new("ATest.java"), TEST.as_bytes().into()).unwrap();
        for (size, is_used) in [("DataATest.SIZE", false), ("ATest.SIZE", true)] {
            let other = format!("class BTest {{ int size = {size}; }}");
            let state = State::in_memory([("ATest.java", TEST), ("BTest.java", &other)]);
            assert_eq!(is_used_elsewhere(&state, &source), is_used);
        }
    }

    #[test]
    fn surefire_names_a_failed_class_as_soon_as_it_has_run() {
        let state = State::in_memory([("src/a/ATest.java", TEST)]);
        let failure = |end: &str| {
            let line = format!("Tests run: 2, Failures: 1, Errors: 0, Skipped: 0, Time elapsed: 0.1 s {end}");
            failure_of_class(&line, &state, &Spec::default(), Path::new("/"))
        };
        assert_eq!(failure("<<< FAILURE! - in a.ATest"), Some("src/a/ATest.java".into()));
        assert_eq!(failure("<<< FAILURE! -- in a.ATest$Inner"), Some("src/a/ATest.java".into()));
        assert_eq!(failure("- in a.ATest"), None);
    }
}

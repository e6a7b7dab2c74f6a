//! Runs `bun test`, and reads its JUnit report. Its ids are those of the other JavaScript runners: `FILE::TITLE::…`.

use roxmltree::Node;

use super::javascript::{ReportedTest, chosen_files, record};
use super::{CommandRun, ReportFormat, junit};
use crate::error::Result;

/// What Bun calls the failure of a hook, and that of a file which does not load.
const NOT_TESTS: &[&str] = &["(unnamed)", "(unhandled error)"];

pub(super) static BUN: ReportFormat = ReportFormat {
    can_select_files: |spec| spec.argv.last().is_some_and(|word| word == "test"),
    ..ReportFormat::new(
        |command, job| {
            let selects_none = job.spec.argv.last().is_some_and(|word| word == "test");
            if job.spec.runs("npm") && !job.spec.argv.iter().any(|word| word == "--") {
                command.argv.push("--".into());
            }
            command.argv.push("--reporter=junit".into());
            command.argv.push(format!("--reporter-outfile={}", job.scratch.display()).into());
            command.argv.extend(chosen_files(job).into_iter().filter(|_| selects_none).map(Into::into));
            Ok(())
        },
        read,
    )
};

fn read(job: &mut CommandRun<'_, '_>) -> Result<()> {
    let xml = job.script_output(r#"cat "$1""#, &[&job.scratch.clone()])?;
    let xml = junit::without_control_characters(&xml);
    let Ok(document) = roxmltree::Document::parse(xml.trim()) else { return Ok(()) };
    for case in document.descendants().filter(|element| element.has_tag_name("testcase")) {
        let text = |element: Node<'_, '_>, name: &str| element.attribute(name).unwrap_or_default().to_owned();
        let child = |tag: &str| case.children().find(|child| child.has_tag_name(tag));
        let suites: Vec<_> = case.ancestors().filter(|element| element.has_tag_name("testsuite")).collect();
        // The outermost suite is the file.
        let mut titles: Vec<_> = suites.iter().rev().skip(1).map(|suite| text(*suite, "name")).collect();
        let name = text(case, "name");
        let group = child("failure").is_some() && NOT_TESTS.contains(&name.as_str());
        titles.extend((!group).then_some(name));
        let status = [("failure", "failed"), ("skipped", "skipped")].into_iter().find(|(tag, _)| child(tag).is_some());
        let test = ReportedTest {
            file: job.spec.dir.join(text(case, "file")).to_string_lossy().into_owned(),
            line: text(case, "line").parse().unwrap_or(0),
            titles,
            group,
            status: status.map_or("passed", |(_, status)| status).into(),
            message: child("failure")
                .map_or(String::new(), |failure| failure.text().map_or(text(failure, "type"), String::from)),
            duration: text(case, "time").parse().unwrap_or(0.0) * 1000.0,
        };
        record(job, test);
    }
    Ok(())
}

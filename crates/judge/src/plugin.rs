//! Runs a `[[plugin]]`: a command that prints SARIF, or findings in switchback's own JSON format.

use std::collections::HashMap;
use std::io::{self, Seek};
use std::path::Path;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use switchback_architecture::Patterns;
use switchback_cancel::Cancel;
use switchback_error::Context;
use switchback_events::{Finding, RepoPathBuf, Severity};
use switchback_sandbox::{Command, Exit, Sandbox};
use switchback_state::State;
use switchback_text as text;

use crate::error::Result;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Plugin {
    pub(crate) name: String,
    /// The command to run: a line for `sh -c`, or a list of words.
    command: PluginCommand,
    /// If given, the plug-in runs only when one of these paths has changed.
    #[serde(default)]
    pub(crate) paths: Patterns,
    /// The severity of all its findings, in place of the one that it reports for each.
    #[schemars(with = "Option<String>", extend("enum" = ["reject", "review"]))]
    severity: Option<Severity>,
    /// The timeout, in seconds.
    timeout: Option<u32>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a line for the shell, or a list of words")]
enum PluginCommand {
    Shell(String),
    Words(Vec<String>),
}

pub(crate) struct PluginFinding {
    rule: String,
    message: String,
    severity: Severity,
    /// The file's path, relative to the root of the repository.
    pub(crate) path: RepoPathBuf,
    line: usize,
    /// The text of that line.
    pub(crate) code: String,
}

impl PluginFinding {
    /// The rule and the message without its digits, which may be line numbers. Used to match findings across a change.
    pub(crate) fn gist(&self) -> String {
        format!("{} {}", self.rule, self.message.replace(|c: char| c.is_ascii_digit(), ""))
    }
}

impl Plugin {
    /// Runs the plug-in on a state. The inner result has its findings, or why it gave no report. Tools exit with a
    /// failure when they find something, so the exit code is ignored and only the output counts.
    pub(crate) fn run(
        &self,
        sandbox: &Sandbox,
        state: &State,
        cancel: &Cancel,
    ) -> Result<Result<Vec<PluginFinding>, String>> {
        let mut view = sandbox.view(state, None)?;
        let project = &state.base().project;
        let root = view.root().to_owned();
        let folder = project.relative(&project.dir).unwrap_or_default();
        let script = r#"PATH="$0/.venv/bin:$0/node_modules/.bin:$PATH"; exec "$@""#;
        let mut command = Command::new(["sh", "-c", script], root.join(&folder).components().as_path());
        command.argv.push(project.dir.clone().into());
        match &self.command {
            PluginCommand::Shell(line) => command.argv.extend(["sh", "-c", line].map(Into::into)),
            PluginCommand::Words(words) => command.argv.extend(words.iter().map(Into::into)),
        }
        let files = || -> io::Result<_> {
            let [input, output, errors] = [tempfile::tempfile()?, tempfile::tempfile()?, tempfile::tempfile()?];
            Ok(([input.into(), output.try_clone()?.into(), errors.try_clone()?.into()], [output, errors]))
        };
        let (streams, files) = files().context("cannot make a temporary file")?;
        let timeout = Duration::from_secs(self.timeout.unwrap_or(300).into());
        let exit = view.start_on(&command, streams, cancel)?.wait(timeout, &mut drop)?.exit;
        let [output, errors] = files.map(|mut file| {
            let most = sandbox.settings().limits.output;
            file.rewind().and_then(|()| io::read_to_string(io::Read::take(file, most))).unwrap_or_default()
        });
        let report =
            serde_json::from_str(output.trim_start_matches('\u{feff}')).ok().filter(|_| matches!(exit, Exit::Code(_)));
        let Some(mut remarks) = report.as_ref().and_then(remarks) else {
            let said = text::cut(&switchback_secrets::mask(format!("{errors}\n{output}").trim()), 600);
            return Ok(Err(format!("it {exit}, and printed neither SARIF nor findings of a whole run:\n{said}")));
        };
        let mut texts = HashMap::new();
        for remark in &mut remarks {
            let path = root.join(&folder).join(&remark.path);
            let path = path.strip_prefix(&root).or(path.strip_prefix(&project.root)).unwrap_or(&path);
            remark.path = RepoPathBuf::from_std_lossy(Path::components(path).as_path());
            let lines: &Vec<String> = texts.entry(remark.path.clone()).or_insert_with(|| {
                text::decode(&state.read(&remark.path).unwrap_or_default())
                    .lines()
                    .map(|line| line.trim().into())
                    .collect()
            });
            remark.code = lines.get(remark.line - 1).cloned().unwrap_or_default();
        }
        Ok(Ok(remarks))
    }

    pub(crate) fn finding(&self, remark: &PluginFinding) -> Finding {
        let label = format!("{} {}", self.name, remark.rule);
        let message = format!("{}: {}", label.trim(), text::cut(&remark.message, 500));
        let mut finding = Finding::new(&remark.path, remark.line, message, text::cut(&remark.code, 300));
        finding.severity = self.severity.unwrap_or(remark.severity);
        finding
    }
}

/// Parses the findings in a plug-in's output. `None` if it is not a report, or is the report of a failed run.
fn remarks(report: &Value) -> Option<Vec<PluginFinding>> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let remark = |rule: &Value, message: &Value, is_error: bool, path: RepoPathBuf, line: &Value| PluginFinding {
        rule: text(rule),
        message: text(message),
        severity: if is_error { Severity::Reject } else { Severity::Review },
        path,
        line: line.as_u64().unwrap_or(1).max(1) as usize,
        code: String::new(),
    };
    if let Some(findings) = report.as_array().or(report["findings"].as_array()) {
        let of = |finding: &Value| {
            let is_error = finding["severity"] != "review";
            finding["message"].is_string().then(|| {
                remark(&finding["gate"], &finding["message"], is_error, text(&finding["path"]).into(), &finding["line"])
            })
        };
        return findings.iter().map(of).collect();
    }
    let mut remarks = Vec::new();
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    for run in report["runs"].as_array()? {
        if !list(&run["invocations"]).iter().all(|invocation| invocation["executionSuccessful"] != false) {
            return None;
        }
        let rules = list(&run["tool"]["driver"]["rules"]);
        for result in run["results"].as_array()? {
            let is_suppressed = list(&result["suppressions"])
                .iter()
                .any(|suppression| suppression["status"].is_null() || suppression["status"] == "accepted");
            if is_suppressed || matches!(result["kind"].as_str(), Some("pass" | "notApplicable" | "informational")) {
                continue;
            }
            let id = &result["ruleId"];
            let place = &result["locations"][0]["physicalLocation"];
            let usual = || Some(&rules.iter().find(|rule| rule["id"] == *id)?["defaultConfiguration"]["level"]);
            let is_error = Some(&result["level"])
                .filter(|level| level.is_string())
                .or_else(usual)
                .is_some_and(|level| level == "error");
            let file = &place["artifactLocation"];
            let listed = file["index"].as_u64().map(|at| &run["artifacts"][at as usize]["location"]["uri"]);
            let uri = text(Some(&file["uri"]).filter(|uri| uri.is_string()).or(listed).unwrap_or(&Value::Null));
            let path = percent_encoding::percent_decode_str(uri.trim_start_matches("file://")).decode_utf8_lossy();
            remarks.push(remark(
                id,
                &result["message"]["text"],
                is_error,
                path.as_ref().into(),
                &place["region"]["startLine"],
            ));
        }
    }
    Some(remarks)
}

#[cfg(test)]
mod tests {
    #[test]
    fn fuzzed_reports_give_lines_from_one() {
        let samples = [
            r#"{"findings":[{"gate":"g","message":"m","path":"a","line":1,"severity":"review"}]}"#,
            r#"{"runs":[{"artifacts":[{"location":{"uri":"a%20b"}}],"tool":{"driver":{"rules":[{"id":"r"}]}},"results":[{"ruleId":"r",
            "message":{"text":"m"},"locations":[{"physicalLocation":{"artifactLocation":{"index":0},"region":{"startLine":2}}}]}]}]}"#,
        ];
        switchback_fuzz::fuzz(&samples, 2000, |text| {
            let remarks = serde_json::from_str(text).ok().and_then(|report| super::remarks(&report));
            assert!(
                remarks.iter().flatten().all(|remark| remark.line >= 1)
                    && (remarks.is_some() || !samples.contains(&text))
            );
        });
    }
}

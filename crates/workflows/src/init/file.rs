//! The text of a new `switchback.toml`.

use std::collections::BTreeSet;

use switchback_settings::ServiceTable;
use toml::Value;

use super::TriedSuite;

const HEAD: &str = "# Settings for switchback. `switchback schema` describes every key.\n";
const SERVICE_EXAMPLE: &str = r#"
# Each state gets a server of its own: postgres, mysql, redis, or any `command`.
# [[service]]
# name = "postgres"
# setup = ["alembic", "upgrade", "head"]
"#;
const TAIL: &str = r#"
# Who writes larger edits than the templates can. A model named here needs `switchback trust`.
# [defaults]
# model = "anthropic/claude-sonnet-5-5"
# max_cost = 1.00

# Tests get no network and no secrets, except for these. They need `switchback trust` too.
# [sandbox]
# host_ports = [9200]
# pass_env = ["TEST_API_KEY"]

# For `switchback check`; `switchback check --propose` suggests layers.
# [architecture]
# max_complexity = 15
"#;

/// The settings for `suites`. Those with an error are comments, so that they can be taken in later.
pub(super) fn text(suites: &[TriedSuite]) -> String {
    let (kept, left_out): (Vec<_>, Vec<_>) = suites.iter().partition(|suite| suite.error.is_none());
    let mut text = HEAD.to_owned();
    for suite in &kept {
        text += &if suites.len() == 1 && suite.dir == "." {
            format!("\n[test]\n{}# timeout = 60    # seconds for one test, if some are slow\n", keys(suite))
        } else {
            format!("\n{}", table(suite))
        };
    }
    for suite in left_out.iter().filter(|suite| !suite.command.is_empty()) {
        text += "\n# This suite is left out, since `switchback init` did not see it work.\n";
        text.extend(table(suite).lines().map(|line| format!("# {line}\n")));
    }
    let mut names = BTreeSet::new();
    for service in kept.iter().flat_map(|suite| &suite.services).filter(|service| names.insert(&service.name)) {
        text += &service_table(service);
    }
    [text.as_str(), if names.is_empty() { SERVICE_EXAMPLE } else { "" }, TAIL].concat()
}

fn table(suite: &TriedSuite) -> String {
    format!("[[suite]]\ndir = {}\n{}", Value::from(&*suite.dir), keys(suite))
}

fn keys(suite: &TriedSuite) -> String {
    let mut text = format!("command = {}\n", Value::from(suite.command.clone()));
    if !suite.build.is_empty() {
        text += &format!("build = {}\n", Value::from(suite.build.clone()));
    }
    if !suite.env.is_empty() {
        text += &format!("env = {}\n", Value::from(suite.env.clone()));
    }
    text
}

fn service_table(service: &ServiceTable) -> String {
    let table = toml::Table::try_from(service).unwrap_or_default();
    let line = |key: &str| Some(format!("{key} = {}\n", table.get(key)?));
    format!(
        "\n[[service]]\n{}",
        String::from_iter(["name", "port", "env", "dir", "setup"].into_iter().filter_map(line))
    )
}

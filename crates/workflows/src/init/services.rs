//! Proposes the services of a suite: from its job in CI, else from a Compose file, else from the project's settings.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;
use switchback_events::RepoPath;
use switchback_judge::{CiTestRun, yaml};
use switchback_settings::{KnownServer, ServiceTable};
use switchback_state::State;
use switchback_text as text;

/// The files by which a tool for migrations is known, and the command that applies them.
const MIGRATIONS: &[(&str, &[&str])] = &[
    ("alembic.ini", &["alembic", "upgrade", "head"]),
    ("prisma/migrations/migration_lock.toml", &["npx", "--no", "--", "prisma", "migrate", "deploy"]),
    ("knexfile.js", &["npx", "--no", "--", "knex", "migrate:latest"]),
    ("diesel.toml", &["diesel", "migration", "run"]),
];
/// The files that give the values of a Compose file's variables. A later one wins.
const ENV_FILES: &[&str] = &[".env.sample", ".env.example", ".env", ".env.test"];

type Variables = BTreeMap<String, String>;

#[derive(Default)]
pub(super) struct ProposedServices {
    pub(super) tables: Vec<ServiceTable>,
    pub(super) are_in_ci: bool,
    /// The names by which CI reaches them.
    pub(super) hosts: Vec<String>,
    /// The images that switchback cannot stand in for.
    pub(super) unknown_images: Vec<String>,
}

/// The services for the suite in `dir`, which CI runs as `run`.
pub(super) fn propose(state: &State, top: &RepoPath, dir: &RepoPath, run: Option<&CiTestRun>) -> ProposedServices {
    let mut proposed = ProposedServices::default();
    let folders = || [dir].into_iter().chain(dir.folders()).filter(|folder| folder.is_in(top));
    let variables =
        Variables::from_iter(Vec::from_iter(folders()).iter().rev().flat_map(|folder| env_of(state, folder)));
    if let Some(run) = run {
        proposed.read(&run.services, &run.env);
        proposed.are_in_ci = !proposed.tables.is_empty();
    }
    let is_compose = |path: &&RepoPath| {
        let name = path.file_name().trim_start_matches("docker-");
        name.starts_with("compose")
            && ["yml", "yaml"].contains(&path.extension())
            && folders().any(|folder| path.folder() == folder || path.folder().folder() == folder)
    };
    let mut files: Vec<_> = state.files().filter(|_| !proposed.are_in_ci).filter(is_compose).collect();
    // A file such as `compose.override.yml` only adds to the one with the shorter name.
    files.sort_by_key(|path| (!path.contains("test"), path.len()));
    for path in files {
        let compose = state.read(path).and_then(|bytes| yaml::parse(&text::decode(&bytes))).unwrap_or_default();
        proposed.read(&compose["services"], &variables);
    }
    for value in run.iter().flat_map(|run| run.env.values()).chain(variables.values()) {
        proposed.read_url(value);
    }
    if proposed.tables.is_empty() {
        proposed.read_django_settings(state, dir);
    }

    let has_database = |table: &&mut ServiceTable| {
        table.name.as_deref().and_then(KnownServer::named).is_some_and(|server| server.database_variable.is_some())
    };
    let migrations = MIGRATIONS.iter().find(|(file, _)| state.has_file(dir.join(file)));
    if let Some((database, (_, command))) = proposed.tables.iter_mut().find(has_database).zip(migrations) {
        database.setup = command.iter().map(|word| word.to_string()).collect();
        database.dir = dir.relative_to(top).filter(|dir| !dir.is_empty()).map(|dir| dir.as_std_path().into());
    }
    proposed
}

impl ProposedServices {
    /// Reads the `services` of a Compose file or of a CI job. They are a map by name or, for GitLab, a list.
    fn read(&mut self, services: &Value, variables: &Variables) {
        let named = yaml::entries(services).map(|(name, service)| (Some(name.as_str()), service));
        let listed = services.as_array().into_iter().flatten().map(|service| (service["alias"].as_str(), service));
        // A service that is built is the project itself.
        for (host, service) in named.chain(listed).filter(|(_, service)| service["build"].is_null()) {
            let Some(image) = [&service["image"], &service["name"], service].into_iter().find_map(Value::as_str) else {
                continue;
            };
            let image = filled_in(image, variables);
            let name = image.rsplit('/').next().unwrap_or_default().split([':', '@']).next().unwrap_or_default();
            let Some(server) = KnownServer::named(name) else {
                self.unknown_images.push(image);
                continue;
            };
            self.hosts.push(host.unwrap_or(name).to_owned());
            let mut env = variables.clone();
            for key in ["env", "environment", "variables"] {
                let pairs = yaml::entries(&service[key]).map(|(name, value)| (name.as_str(), yaml::scalar(value)));
                let lines = yaml::list(&service[key]).iter().filter_map(|line| yaml::scalar(line).split_once('='));
                env.extend(pairs.chain(lines).map(|(name, value)| (name.to_owned(), filled_in(value, variables))));
            }
            let published = yaml::list(&service["ports"]).iter().find_map(|mapping| {
                let mapping = filled_in(yaml::scalar(mapping), variables);
                let (outer, inner) = mapping.trim_end_matches("/tcp").rsplit_once(':')?;
                outer.rsplit(':').next()?.parse().ok().filter(|_| inner == server.port.to_string())
            });
            self.add(server, published, env);
        }
    }

    /// Reads the address of a database on this machine.
    fn read_url(&mut self, value: &str) {
        static URL: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(
                r"^(\w+)(?:\+\w+)?://(?:([^:@/]*)(?::([^@/]*))?@)?(?:localhost|127\.0\.0\.1)(?::(\d+))?(?:/([\w-]*))?",
            )
            .expect("a valid pattern")
        });
        let Some(url) = URL.captures(value) else { return };
        let Some(server) = KnownServer::named(&url[1]) else { return };
        let parts = [(server.user_variable, 2), (server.password_variable, 3), (server.database_variable, 5)];
        let env = parts.into_iter().filter_map(|(name, group)| Some((name?.into(), url.get(group)?.as_str().into())));
        self.add(server, url.get(4).and_then(|port| port.as_str().parse().ok()), env.collect());
    }

    /// Django makes a database of its own for the tests, so the server's kind is all that it takes.
    fn read_django_settings(&mut self, state: &State, dir: &RepoPath) {
        let is_settings = |path: &&RepoPath| path.is_in(dir) && path.extension() == "py" && path.contains("settings");
        let code = state.files().filter(is_settings).filter_map(|path| state.read(path));
        let code = String::from_iter(code.map(|bytes| text::decode(&bytes)));
        let engines = code.split("db.backends.").skip(1).filter_map(|rest| rest.split(['"', '\'', '_']).next());
        if let Some(server) = engines.filter_map(KnownServer::named).next() {
            self.add(server, None, Variables::new());
        }
    }

    /// Adds a server, unless one of its kind is there. Of `env` it keeps what the server reads.
    fn add(&mut self, server: &KnownServer, port: Option<u16>, mut env: Variables) {
        let name = Some(server.names[0].to_owned());
        let own = [server.user_variable, server.password_variable, server.database_variable];
        env.retain(|key, value| {
            let is_root_password = key == "MYSQL_ROOT_PASSWORD" || key.starts_with("MARIADB_");
            let is_read = own.contains(&Some(key)) || is_root_password && server.names[0] == "mysql";
            // The file is meant to be committed, so it gets no value that git does not have already.
            is_read && !value.is_empty() && !value.contains('$') && switchback_secrets::mask_known(value) == *value
        });
        if self.tables.iter().all(|table| table.name != name) {
            let port = port.filter(|port| *port != server.port).and_then(|port| port.try_into().ok());
            self.tables.push(ServiceTable { name, port, env, ..ServiceTable::default() });
        }
    }
}

fn env_of(state: &State, folder: &RepoPath) -> Variables {
    let mut variables = Variables::new();
    let paths = ENV_FILES.iter().map(|name| folder.join(name)).filter(|path| state.files().any(|file| file == &**path));
    for content in paths.filter_map(|path| state.read(path)).map(|bytes| text::decode(&bytes)) {
        for (name, value) in switchback_workspace::dotenv(&content) {
            let value = filled_in(&value, &variables);
            if value.len() <= 1000 {
                variables.insert(name, value);
            }
        }
    }
    variables
}

/// Replaces each `$NAME`, `${NAME}` and `${NAME:-default}` whose value is known.
fn filled_in(value: &str, variables: &Variables) -> String {
    static USE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$(?:(\w+)|\{(\w+)(?::?-([^}]*)|[^}]*)\})").expect("a valid pattern"));
    let replacement = |found: &Captures<'_>| {
        let known = found.get(1).or(found.get(2)).and_then(|name| variables.get(name.as_str()));
        known.cloned().unwrap_or_else(|| found.get(3).map_or(&found[0], |default| default.as_str()).to_owned())
    };
    USE.replace_all(value, replacement).into_owned()
}

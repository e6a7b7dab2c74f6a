//! `[[service]]`: a server that the tests need. One that switchback knows needs only its name.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};
use switchback_sandbox::Service;

use crate::suites::split;
use crate::values::{command, seconds};

const READY_WITHIN: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ServiceTable {
    /// `postgres`, `mysql`, `mariadb` or `redis`, which need no `command`; or any name, for messages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Starts the server.
    #[serde(deserialize_with = "command", skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    /// Exits with 0 once the server answers.
    #[serde(deserialize_with = "command", skip_serializing_if = "Vec::is_empty")]
    pub ready: Vec<String>,
    /// Fills the server once it is ready, with migrations for instance.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub setup: Vec<String>,
    /// The folder in which the three commands run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dir: Option<PathBuf>,
    /// By default it is the server's usual port.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<NonZeroU16>,
    /// Variables for the service and the tests.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// The seconds that it may take to get ready.
    #[serde(deserialize_with = "seconds", skip_serializing)]
    #[schemars(with = "Option<f64>")]
    pub timeout: Option<Duration>,
}

/// A server that switchback can start from the machine's own packages.
pub struct KnownServer {
    /// Its name in the settings, and then those of the images and URL schemes that mean it.
    pub names: &'static [&'static str],
    pub port: u16,
    /// The variables by which its Docker image is given a user and a database. The script reads the same.
    pub user_variable: Option<&'static str>,
    pub password_variable: Option<&'static str>,
    pub database_variable: Option<&'static str>,
    /// A shell script that takes `start` or `ready`, and the port.
    script: &'static str,
    how_to_install: &'static str,
}

pub const KNOWN_SERVERS: &[KnownServer] = &[
    KnownServer {
        names: &["postgres", "postgresql", "postgis", "pgvector", "timescaledb", "psql"],
        port: 5432,
        user_variable: Some("POSTGRES_USER"),
        password_variable: None,
        database_variable: Some("POSTGRES_DB"),
        script: include_str!("services/postgres.sh"),
        how_to_install: "install PostgreSQL, as in `apt install postgresql` or `brew install postgresql`",
    },
    KnownServer {
        names: &["mysql", "mariadb", "percona"],
        port: 3306,
        user_variable: Some("MYSQL_USER"),
        password_variable: Some("MYSQL_PASSWORD"),
        database_variable: Some("MYSQL_DATABASE"),
        script: include_str!("services/mysql.sh"),
        how_to_install: "install MariaDB or MySQL, as in `apt install mariadb-server` or `brew install mysql`",
    },
    KnownServer {
        names: &["redis", "valkey"],
        port: 6379,
        user_variable: None,
        password_variable: Some("REDIS_PASSWORD"),
        database_variable: None,
        script: include_str!("services/redis.sh"),
        how_to_install: "install Redis or Valkey, as in `apt install redis-server` or `brew install redis`",
    },
];

impl KnownServer {
    pub fn named(name: &str) -> Option<&'static Self> {
        KNOWN_SERVERS.iter().find(|server| server.names.iter().any(|own| own.eq_ignore_ascii_case(name)))
    }
}

impl ServiceTable {
    fn known(&self) -> Option<&'static KnownServer> {
        KnownServer::named(self.name.as_ref()?).filter(|_| self.command.is_empty())
    }

    pub(crate) fn port(&self) -> Option<u16> {
        self.port.map(u16::from).or(self.known().map(|server| server.port))
    }

    pub(crate) fn label(&self) -> String {
        self.name.clone().unwrap_or_else(|| switchback_text::cut(&self.command.join(" "), 60))
    }

    /// The variables for the service and the tests. PostgreSQL's clients are also told where it is.
    pub(crate) fn variables(&self) -> BTreeMap<String, String> {
        let mut env = self.env.clone();
        if let Some(server) = self.known().filter(|server| server.names[0] == "postgres") {
            let user = server.user_variable.and_then(|name| env.get(name).cloned()).unwrap_or("postgres".into());
            let port = self.port().unwrap_or(server.port).to_string();
            for (name, value) in [("PGHOST", "127.0.0.1".into()), ("PGPORT", port), ("PGUSER", user)] {
                env.entry(name.into()).or_insert(value);
            }
        }
        env
    }

    /// `top` is the folder of `switchback.toml`, relative to the repository's `root`.
    pub(crate) fn service(&self, root: &Path, top: &Path) -> Service {
        let dir = top.join(self.dir.clone().unwrap_or_default()).components().collect::<PathBuf>();
        let words = |argv: &[String], verb: &str| match self.known().filter(|_| argv.is_empty()) {
            Some(server) => {
                let port = self.port().unwrap_or(server.port).to_string();
                ["sh", "-c", server.script, server.names[0], verb, &port].map(String::from).into()
            }
            None => split(argv, &root.join(&dir)),
        };
        Service {
            name: self.label(),
            command: words(&self.command, "start"),
            ready: words(&self.ready, "ready"),
            setup: split(&self.setup, &root.join(&dir)),
            env: self.variables(),
            port: self.port(),
            timeout: self.timeout.unwrap_or(READY_WITHIN),
            how_to_install: self.known().map(|server| server.how_to_install),
            dir,
        }
    }
}

pub(crate) fn services<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<ServiceTable>, D::Error> {
    let services = Vec::<ServiceTable>::deserialize(deserializer)?;
    for (at, service) in services.iter().enumerate() {
        let name = service.label();
        let rival = services[..at].iter().find(|other| other.port().is_some() && other.port() == service.port());
        let leaves_project = |dir: &PathBuf| dir.is_absolute() || dir.iter().any(|part| part == "..");
        let problem = if service.known().is_none() && service.command.is_empty() {
            format!("the service `{name}` needs a `command`, since it is not `postgres`, `mysql`, `mariadb` or `redis`")
        } else if service.known().is_none() && service.ready.is_empty() {
            format!("the service `{name}` needs `ready`, a command that exits with 0 once it answers")
        } else if let Some((rival, port)) = rival.zip(service.port()) {
            format!("the services `{}` and `{name}` both have the port {port}; give one another `port`", rival.label())
        } else if service.dir.as_ref().is_some_and(leaves_project) {
            format!("the `dir` of the service `{name}` is not a folder below switchback.toml")
        } else {
            continue;
        };
        return Err(de::Error::custom(problem));
    }
    Ok(services)
}

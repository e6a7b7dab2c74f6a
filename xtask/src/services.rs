//! A view with PostgreSQL: what it costs beside `initdb` and the migrations, and whether two can run side by side.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use switchback_cancel::Cancel;
use switchback_events::Edit;
use switchback_runners::Suite;
use switchback_sandbox::{Backend, Exit};
use switchback_settings::Config;
use switchback_state::Base;
use switchback_workspace::OpenProject;

use crate::step::median;
use crate::{Result, repository};

const ROUNDS: usize = 200;
/// The migrations are those of Django's own applications.
const DJANGO_SETTINGS: &str = r#"
SECRET_KEY = "none"
APPS = ["admin", "auth", "contenttypes", "flatpages", "redirects", "sessions", "sites"]
INSTALLED_APPS = [f"django.contrib.{name}" for name in APPS]
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres"}}
"#;
const INSERT: &str = r#"psql --command "insert into auth_group values (1, 'staff')" --command "select pg_sleep(0.1)" \
    --set ON_ERROR_STOP=1"#;

/// `python` is the folder of a Python that has Django and psycopg.
pub(crate) fn measure(python: &Path, scratch: &Path) -> Result {
    let root = scratch.join("services");
    let servers = repository().join(".tools/services/bin");
    let path = format!("{}:{}:{}", python.display(), servers.display(), std::env::var("PATH")?);
    let settings = format!(
        "[test]\ncommand = [\"true\"]\n[[service]]\nname = \"postgres\"\nport = 5439\nenv = {{ PATH = {path:?} }}\n\
         setup = [\"python -m django migrate --skip-checks --settings settings\"]\n"
    );
    fs::create_dir(&root)?;
    for (name, text) in [("switchback.toml", &*settings), ("settings.py", DJANGO_SETTINGS), ("edited", "")] {
        fs::write(root.join(name), text)?;
    }
    let project = OpenProject::open(&root)?;
    let config = Config::read(&project)?;
    let cancel = Cancel::default();
    for backend in [Backend::Overlay, Backend::Portable] {
        let base = Arc::new(Base::pin(project.paths.clone(), &scratch.join("pins"), &cancel)?);
        let suite = Suite::new(base, config.specs(&project.paths, &[])?, config.sandbox(backend), &cancel)?;
        let passes = |line: &str, version: usize| {
            let edit = Edit { path: "edited".into(), range: 0..0, text: version.to_string().into() };
            let Ok(state) = suite.base().edit(&[edit]) else { return false };
            let output = suite.run_shell(&state, line, &[], Duration::from_secs(60), &cancel);
            output.is_ok_and(|output| output.exit == Exit::Code(0))
        };
        let from_nothing = median(5, |_| {
            let problem = suite.sandbox().view(suite.base(), None)?.start_services(&Default::default(), &cancel)?;
            problem.map_or(Ok(()), |problem| Err(problem.to_string().into()))
        })?;
        let from_snapshot = median(21, |round| if passes("true", round) { Ok(()) } else { Err("no view".into()) })?;
        println!(
            "{backend:?}: a view with a migrated database takes {from_snapshot:.0} ms, {:.3}x initdb and the migrations \
             ({from_nothing:.0} ms); target at most 0.1x",
            from_snapshot / from_nothing
        );
        let both_pass = |round: &usize| {
            std::thread::scope(|scope| {
                let other = scope.spawn(|| passes(INSERT, 2 * round));
                passes(INSERT, 2 * round + 1) & other.join().unwrap_or(false)
            })
        };
        let passed = (0..ROUNDS).filter(both_pass).count();
        drop(suite);
        let left = fs::read_dir("/proc")?.flatten().filter_map(|entry| fs::read(entry.path().join("cmdline")).ok());
        let left = left.filter(|line| String::from_utf8_lossy(line).contains("postgres-5439")).count();
        println!("{backend:?}: two states insert the same row in {passed} of {ROUNDS} rounds; {left} servers are left");
    }
    Ok(())
}

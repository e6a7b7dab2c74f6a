use std::time::Duration;

use switchback_events::Result;
use switchback_state::Project;
use switchback_workers::{CommandWorker, ModelWorker, Worker};

/// The workers that the user has named.
pub(crate) fn metered(
    project: &Project,
    command: Option<&str>,
    model: Option<&str>,
    base_url: Option<&str>,
    timeout: Duration,
) -> Result<Vec<Box<dyn Worker>>> {
    let mut workers: Vec<Box<dyn Worker>> = Vec::new();
    if let Some(line) = command {
        workers.push(Box::new(CommandWorker { line: line.into(), dir: project.cwd.clone(), timeout }));
    }
    if let Some(model) = model {
        workers.push(Box::new(ModelWorker::new(model, base_url, timeout)?));
    }
    Ok(workers)
}

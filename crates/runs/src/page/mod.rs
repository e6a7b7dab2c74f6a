//! Renders a run as one HTML file. The run's texts are embedded as data, which the script shows only as text nodes.

use std::path::{Path, PathBuf};

use serde_json::json;
use switchback_events::Unchecked;
use switchback_hints::{Error, Result};
use switchback_store::Events;
use switchback_workspace::OpenProject;

use crate::Run;
use crate::detail::{RunDetail, mask};

/// Writes a run's HTML page to `out`, or else to the run's own directory, and returns its path.
pub fn report(project: &OpenProject, run: &Run, out: Option<&Path>) -> Result<PathBuf> {
    let mut detail = RunDetail::default();
    project.store()?.replay(&run.record.entry, Events::All, &mut |elapsed, event| detail.absorb(elapsed, &event))?;
    let mut data = json!({ "run": run, "story": detail, "project": project.root().file_name().map(|name| name.to_string_lossy()) });
    data["run"]["unchecked"] = Unchecked::by_reason(&run.record.unchecked).into();
    let is_tested = run.evidence.annotate(&run.patch).into_iter().map(|(is_tested, _)| is_tested);
    data["evidence"] = json!({
        "behaviour": run.evidence.behaviour_lines(),
        "testing": run.evidence.testing_lines(),
        "coverage": is_tested.collect::<Vec<_>>(),
    });
    data["run"]["notes"] = run.all_notes().into();
    mask(&mut data);
    // Escape `<`, so that nothing in the data can close its element or open a comment.
    let data = data.to_string().replace('<', "\\u003c");
    let parts = [("/*STYLE*/", include_str!("page.css")), ("/*SCRIPT*/", include_str!("page.js")), ("/*DATA*/", &data)];
    let page =
        parts.iter().fold(include_str!("page.html").to_owned(), |page, (mark, part)| page.replacen(mark, part, 1));
    let path =
        out.map_or_else(|| project.run_dir(&run.run).map(|folder| folder.join("report.html")), |out| Ok(out.into()))?;
    switchback_state::write_atomically(&path, page.as_bytes()).map_err(|cause| {
        Error::new(format!("cannot write {}", path.display()))
            .cause(cause)
            .hint("name a file in a folder that you can write")
    })?;
    Ok(path)
}

//! A run as one HTML file. The run's texts are data in it, and the script shows them only as text nodes.

use std::path::{Path, PathBuf};

use serde_json::json;
use switchback_events::{Error, Result};
use switchback_text as text;

use super::{RunDetail, mask};
use crate::{Run, Workspace};

/// Writes the page of a run to `out`, or else among the run's own files, and returns where it is.
pub fn report(workspace: &Workspace, run: &Run, out: Option<&Path>) -> Result<PathBuf> {
    let mut story = RunDetail::default();
    workspace.store()?.replay(&run.entry, true, &mut |elapsed, event| story.absorb(elapsed, &event))?;
    let mut data =
        json!({ "run": run, "story": story, "project": workspace.root().file_name().map(|it| it.to_string_lossy()) });
    data["run"]["unchecked"] = text::by_reason(&run.unchecked).into();
    mask(&mut data);
    // Nothing in the data may end its element, or open a comment.
    let data = data.to_string().replace('<', "\\u003c");
    let parts = [("/*STYLE*/", include_str!("page.css")), ("/*SCRIPT*/", include_str!("page.js")), ("/*DATA*/", &data)];
    let page =
        parts.iter().fold(include_str!("page.html").to_owned(), |page, (mark, part)| page.replacen(mark, part, 1));
    let path = out.map_or_else(|| workspace.shelf(&run.run).map(|it| it.join("report.html")), |it| Ok(it.into()))?;
    switchback_state::write_whole(&path, page.as_bytes()).map_err(|cause| {
        Error::new(format!("cannot write {}", path.display()))
            .cause(cause)
            .hint("name a file in a folder that you can write")
    })?;
    Ok(path)
}

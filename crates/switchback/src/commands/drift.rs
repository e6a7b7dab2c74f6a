//! `switchback drift`.

use std::path::PathBuf;

use serde_json::json;
use switchback_workflows::{DriftOptions, Point, Result, Workspace, drift};

use crate::args::Args;
use crate::report::{BOLD, YELLOW, section};
use crate::svg::{self, SERIES, Series, figure};
use crate::terminal::{escape_control, paint};
use crate::{CommandOutput, on_interrupt};

/// The most rows that a table shows in full. A longer one shows only the first, the last, and those at which something
/// got worse.
const MOST_ROWS: usize = 40;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  switchback drift --chart drift.svg
  switchback drift v2.0..HEAD --json")]
pub(crate) struct DriftArgs {
    /// A revision, OLD..NEW, or a run of `build` [default: HEAD]
    range: Option<String>,
    /// The most commits [default: 500, or all of OLD..NEW]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    last: Option<u32>,
    /// Also draw a chart, as SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

impl DriftArgs {
    pub(crate) fn run(&self, workspace: &Workspace, args: &Args) -> Result<CommandOutput> {
        let mut options = DriftOptions::default();
        options.range = self.range.clone();
        options.last = self.last.map(|last| last as usize);
        let points = drift(workspace, &options, &on_interrupt()?)?;
        if let Some(path) = &self.chart {
            args.write(path, &svg::chart(&points))?;
        }
        Ok(CommandOutput { json: json!({ "commits": points }), text: table(&points).into(), status: 0 })
    }
}

fn table(points: &[Point]) -> String {
    let is_shown =
        |at: &usize| points.len() <= MOST_ROWS || *at == 0 || at + 1 == points.len() || !points[*at].worse.is_empty();
    let row = |point: &Point| {
        let cell = |Series { key, value, .. }: &Series| {
            if point.worse.contains(key) {
                paint(YELLOW, &format!("{:>9}↑", figure(value(point))))
            } else {
                format!("{:>9} ", figure(value(point)))
            }
        };
        let date = point.date.as_deref().unwrap_or_default();
        let cells = String::from_iter(SERIES.iter().map(cell));
        format!(
            "{:10.10} {date:10} {:>7}{cells} {:.60}\n",
            point.commit,
            point.measured.lines,
            escape_control(&point.subject)
        )
    };
    let titles: String = SERIES.iter().map(|series| format!("{:>9} ", series.title)).collect();
    let rows: Vec<_> = (0..points.len()).filter(is_shown).map(|at| row(&points[at])).collect();
    let hidden = (rows.len() < points.len())
        .then(|| format!("Nothing got worse in {} more, which --json lists.\n", points.len() - rows.len()));
    let worst = SERIES.iter().flat_map(|series| {
        let line = |(at, rise): (usize, f64)| {
            format!("{:9} +{:6} {:.10} {:.70}", series.title, figure(rise), points[at].commit, points[at].subject)
        };
        svg::worst(points, series).into_iter().take(3).map(line)
    });
    let head = paint(BOLD, &format!("{:21} {:>7}{titles}", "commit", "lines"));
    format!(
        "{head}\n{}{}{}",
        rows.concat(),
        hidden.unwrap_or_default(),
        section("\nThe largest rises", worst.collect(), 12)
    )
}

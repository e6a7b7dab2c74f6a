//! `check` and `drift`.

use std::path::PathBuf;

use serde_json::json;
use switchback_workflows::{
    Blueprint, CheckOptions, DriftOptions, Error, Point, Result, Workspace, blueprint, check, drift,
};

use crate::args::{Args, ChangeArgs};
use crate::report::{BOLD, YELLOW, count, section};
use crate::svg::{self, SERIES, figure};
use crate::terminal::{escape_control, paint};
use crate::{CommandOutput, abandon, on_interrupt, verdict};

/// A longer table has only the rows at which something got worse.
const MOST_ROWS: usize = 40;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  switchback check
  switchback check --base HEAD
  switchback check --all
  switchback check --propose --graph layers.svg

Exit status: 0 accepted, 1 rejected, 2 could not run, 3 needs review.")]
pub(crate) struct CheckArgs {
    #[command(flatten)]
    change: ChangeArgs,
    /// List all the debt of the work tree, old and new, by its own switchback.toml
    #[arg(long, conflicts_with_all = ["base", "patch"])]
    all: bool,
    /// Judge nothing, and print the layers that the imports suggest
    #[arg(long, conflicts_with_all = ["base", "patch", "all"])]
    propose: bool,
    /// Judge nothing, and draw the project's parts and their imports in a .svg or .dot file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["base", "patch", "all"])]
    graph: Option<PathBuf>,
}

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

impl CheckArgs {
    pub(crate) fn run(&self, workspace: &Workspace, args: &Args) -> Result<CommandOutput> {
        if self.propose || self.graph.is_some() {
            return self.draw(&blueprint(workspace, &on_interrupt()?)?, args);
        }
        let mut options = CheckOptions::default();
        options.base = self.change.base.clone();
        options.patch = self.change.patch(&args.dir)?;
        options.waivers = self.change.waive.clone();
        options.all = self.all;
        let workspace = args.workspace()?;
        verdict::answer(&abandon::on_signal(move |cancel| check(&workspace, &options, cancel))?, &self.change, args)
    }

    fn draw(&self, blueprint: &Blueprint, args: &Args) -> Result<CommandOutput> {
        if let Some(path) = &self.graph {
            let picture = match path.extension().map(|it| it.to_string_lossy().to_lowercase()).as_deref() {
                Some("svg") => svg::graph(blueprint),
                Some("dot" | "gv") => dot(blueprint),
                _ => {
                    return Err(
                        Error::new(format!("cannot draw in {}", path.display())).hint("name a .svg or a .dot file")
                    );
                }
            };
            args.write(path, &picture)?;
        }
        let name = |at: usize| &blueprint.parts[at].name;
        let upward = blueprint.imports.iter().filter(|it| it.upward);
        let old: String = upward
            .map(|it| format!("#   {} from {} to {}\n", count(it.count, "import"), name(it.from), name(it.to)))
            .collect();
        let lead = if old.is_empty() {
            ""
        } else {
            "# These go up today. They would be old debt, which no change is blamed for:\n"
        };
        Ok(CommandOutput {
            json: json!(blueprint),
            text: escape_control(&format!("{}{lead}{old}", blueprint.settings)).into(),
            status: 0,
        })
    }
}

fn dot(blueprint: &Blueprint) -> String {
    let parts = blueprint.parts.iter().enumerate().map(|(at, it)| format!("  {at} [label={}];\n", json!(it.name)));
    let imports = blueprint.imports.iter().map(|it| {
        let look = if it.upward { ", color=red, style=dashed, constraint=false" } else { "" };
        format!("  {} -> {} [label={}{look}];\n", it.from, it.to, it.count)
    });
    format!("digraph {{\n  node [shape=box];\n{}}}\n", String::from_iter(parts.chain(imports)))
}

impl DriftArgs {
    pub(crate) fn run(&self, workspace: &Workspace, args: &Args) -> Result<CommandOutput> {
        let mut options = DriftOptions::default();
        options.range = self.range.clone();
        options.last = self.last.map(|it| it as usize);
        let points = drift(workspace, &options, &on_interrupt()?)?;
        self.chart.iter().try_for_each(|path| args.write(path, &svg::chart(&points)))?;
        Ok(CommandOutput { json: json!({ "commits": points }), text: table(&points).into(), status: 0 })
    }
}

fn table(points: &[Point]) -> String {
    let is_shown =
        |at: &usize| points.len() <= MOST_ROWS || *at == 0 || at + 1 == points.len() || !points[*at].worse.is_empty();
    let row = |point: &Point| {
        let cell = |(key, _, value): &svg::Series| {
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
    let titles: String = SERIES.iter().map(|it| format!("{:>9} ", it.1)).collect();
    let rows: Vec<_> = (0..points.len()).filter(is_shown).map(|at| row(&points[at])).collect();
    let hidden = (rows.len() < points.len())
        .then(|| format!("Nothing got worse in {} more, which --json lists.\n", points.len() - rows.len()));
    let worst = SERIES.iter().flat_map(|series| {
        let line = |(at, rise): (usize, f64)| {
            format!("{:9} +{:6} {:.10} {:.70}", series.1, figure(rise), points[at].commit, points[at].subject)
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

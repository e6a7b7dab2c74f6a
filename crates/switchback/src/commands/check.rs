//! `switchback check`.

use std::path::PathBuf;

use serde_json::json;
use switchback_workflows::{Blueprint, CheckOptions, Error, Result, Workspace, blueprint, check};

use crate::args::{Args, ChangeArgs};
use crate::report::count;
use crate::svg::{self};
use crate::terminal::escape_control;
use crate::{CommandOutput, abandon, on_interrupt, verdict};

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
            let picture = match path.extension().map(|extension| extension.to_string_lossy().to_lowercase()).as_deref()
            {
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
        let upward = blueprint.imports.iter().filter(|import| import.upward);
        let old: String = upward
            .map(|imports| {
                format!("#   {} from {} to {}\n", count(imports.count, "import"), name(imports.from), name(imports.to))
            })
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
    let parts = blueprint.parts.iter().enumerate().map(|(at, part)| format!("  {at} [label={}];\n", json!(part.name)));
    let imports = blueprint.imports.iter().map(|import| {
        let look = if import.upward { ", color=red, style=dashed, constraint=false" } else { "" };
        format!("  {} -> {} [label={}{look}];\n", import.from, import.to, import.count)
    });
    format!("digraph {{\n  node [shape=box];\n{}}}\n", String::from_iter(parts.chain(imports)))
}

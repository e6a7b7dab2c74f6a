//! Builds the list of workers from the options.

use std::sync::Arc;

use switchback_hints::{Error, Result};
use switchback_runs::{CommonOptions, WorkerOptions};
use switchback_settings::Config;
use switchback_state::Project;
use switchback_workers::{AgentWorker, CommandWorker, CostBudget, ModelWorker, Price, Templates, Worker};

/// The worker command and the first model that the user has named.
pub fn metered(project: &Project, options: &WorkerOptions) -> Result<Vec<Box<dyn Worker>>> {
    let mut workers = Vec::from_iter(command(project, options));
    if let Some(name) = &options.model {
        workers.push(Box::new(model(name, options.base_url.as_deref(), options)?));
    }
    Ok(workers)
}

fn command(project: &Project, options: &WorkerOptions) -> Option<Box<dyn Worker>> {
    let line = options.worker_command.clone()?;
    Some(Box::new(CommandWorker { line, dir: project.cwd.clone(), timeout: options.worker_timeout }))
}

fn model(name: &str, base_url: Option<&str>, options: &WorkerOptions) -> Result<ModelWorker> {
    let mut model = ModelWorker::new(name, base_url, options.worker_timeout)?;
    model.tools = options.tools;
    if let Some(level) = &options.effort {
        model.set_effort(level)?;
    }
    Ok(model)
}

/// All the workers of a run, cheapest first: templates, the worker command, models by price, and agents. `spent` is
/// what the run has cost so far, in dollars.
pub fn of_run(project: &Project, options: &CommonOptions, config: &Config, spent: f64) -> Result<Vec<Box<dyn Worker>>> {
    let mut all = Vec::from_iter(command(project, &options.workers));
    if options.workers.templates {
        all.insert(0, Box::new(Templates));
    }
    all.extend(models(options, spent)?.into_iter().map(|model| Box::new(model) as Box<dyn Worker>));
    for (line, acp) in [(&options.workers.agent, false), (&options.workers.acp_agent, true)] {
        let Some(line) = line.clone() else { continue };
        if options.limits.max_cost.is_some() {
            return Err(Error::new("switchback cannot see what an agent spends, so it cannot keep to --max-cost")
                .hint("use the agent's own limit, and --max-calls for the number of attempts"));
        }
        let tests =
            if options.task.command.is_empty() { &config.test.command } else { &options.task.command }.join(" ");
        let cwd = project.cwd.clone();
        let dir = project.relative(&project.cwd).unwrap_or_default().as_std_path().into();
        all.push(Box::new(AgentWorker {
            line,
            acp,
            cwd,
            dir,
            tests,
            timeout: options.workers.agent_timeout.unwrap_or(options.limits.time),
        }));
    }
    if all.is_empty() {
        return Err(Error::new("without templates there is no worker")
            .hint("add --model, --worker-cmd or --agent, or leave out --no-templates"));
    }
    Ok(all)
}

fn models(options: &CommonOptions, spent: f64) -> Result<Vec<ModelWorker>> {
    let names: Vec<_> = options.workers.model.iter().chain(&options.workers.more_models).collect();
    if let Some((stranger, _)) = options.workers.prices.iter().find(|(name, _)| !names.contains(&name)) {
        return Err(Error::new(format!("there is a price for `{stranger}`, which is not a model of this run"))
            .hint("write the name as it is after --model"));
    }
    let cost_budget = options.limits.max_cost.map(|limit| Arc::new(CostBudget::new((limit - spent).max(0.0))));
    let mut models = Vec::<ModelWorker>::new();
    let provider = |name: &str| name.split('/').next().map(str::to_lowercase);
    for name in &names {
        let url = options.workers.base_url.as_deref().filter(|_| provider(name) == provider(names[0]));
        let mut model = model(name, url, &options.workers)?;
        let given = options
            .workers
            .prices
            .iter()
            .rfind(|(priced, _)| *priced == **name)
            .map(|&(_, [input, output])| Price::new(input, output));
        model.price = given.or(model.price);
        model.cost_budget = cost_budget.clone();
        if cost_budget.is_some() && model.price.is_none() {
            return Err(Error::new(format!("{name} has no known price, so --max-cost cannot be kept"))
                .hint(format!("add `--price {name}=IN,OUT`, in dollars for a million tokens, or use --max-calls")));
        }
        if models.iter().all(|model| model.name() != *name) {
            models.push(model);
        }
    }
    let cost = |model: &ModelWorker| {
        model
            .price
            .map_or(if model.is_on_this_machine() { 0.0 } else { f64::MAX }, |price| price.input * 4.0 + price.output)
    };
    models.sort_by(|a, b| cost(a).total_cmp(&cost(b)));
    Ok(models)
}

//! Follows a command into the task that it runs: a target of Make, a package's script, an environment of tox, a session of
//! nox, or a shell script.

use std::collections::HashMap;

use serde_json::Value;
use switchback_events::RepoPath;
use switchback_languages::{Lexeme, NodeKind, Source, TokenizedFile, calls, items};

use super::commands::program_name;
use super::shell::Shell;
use super::yaml::{entries, list, scalar};
use super::{CheckReader, Context};

/// The files that define tasks, besides those that are known by their extension.
pub(super) const FILES: &[&str] = &["package.json", "noxfile.py"];

/// The options of package managers that name the package whose script is meant.
const PACKAGE_OPTIONS: &[&str] = &["--prefix", "--cwd", "--dir", "-C", "--filter", "--workspace", "-w"];

impl CheckReader<'_> {
    /// Reads the task that a command runs. `None` if it runs none that can be read, and otherwise whether that has any
    /// command besides those that only print.
    pub(super) fn task(&mut self, program: &str, arguments: &[String], context: &Context) -> Option<bool> {
        let operands = || arguments.iter().map(String::as_str).filter(|word| !word.starts_with('-'));
        let bodies = match program_name(program) {
            "make" | "just" => self.make(arguments, context)?,
            "npm" | "yarn" | "pnpm" | "bun" => {
                let packages =
                    PACKAGE_OPTIONS.iter().flat_map(|option| selected(arguments, option)).collect::<Vec<_>>();
                let name = operands().find(|word| !["run", "run-script"].contains(word) && !packages.contains(word))?;
                let mut context = context.clone();
                context.move_to(packages.first().unwrap_or(&""));
                let passed = arguments.iter().skip_while(|word| *word != name).skip(1).filter(|word| *word != "--");
                self.package_script(name, &passed.cloned().collect::<Vec<_>>().join(" "), &context)?
            }
            "npm-run-all" | "run-s" | "run-p" => {
                operands().filter_map(|name| self.package_script(name, "", context)).flatten().collect()
            }
            "tox" => self.tox(&selected(arguments, "-e"), context)?,
            "nox" => self.nox(&selected(arguments, "-s"), context)?,
            "pre-commit" | "prek" => {
                let hook =
                    arguments.iter().skip_while(|word| *word != "run").nth(1).filter(|word| !word.starts_with('-'));
                operands().any(|word| word == "run").then(|| self.hooks(hook.map(String::as_str), context))?;
                return Some(false);
            }
            _ => {
                let path = context.folder.join(program);
                let script = self.text(&path).filter(|_| program.contains(['/', '.']))?;
                let shebang = script.lines().next().filter(|line| line.starts_with("#!")).unwrap_or_default();
                (shebang.contains("sh") || path.extension() == "sh").then_some(())?;
                self.script(&path, &script, Shell { exits_on_error: shebang.contains(" -e"), ..Shell::PLAIN }, context);
                vec![script]
            }
        };
        let only_prints = |line: &str| {
            let program = line.trim_start_matches(['@', '-', ' ', '\t']).split(' ').next().unwrap_or_default();
            program.starts_with('#') || ["", "echo", "true", ":", "exit", "set"].contains(&program)
        };
        Some(!bodies.iter().flat_map(|body| body.lines()).all(only_prints))
    }

    /// Reads a script of `package.json`, with those that run before and after it. `*` in the name stands for any text.
    fn package_script(&mut self, name: &str, passed: &str, context: &Context) -> Option<Vec<String>> {
        let path = context.folder.join("package.json");
        let manifest: Value = serde_json::from_str(&self.text(&path)?).ok()?;
        let is_meant = |key: &str| name.strip_suffix('*').map_or(key == name, |start| key.starts_with(start));
        let mut bodies = Vec::new();
        for (key, script) in entries(&manifest["scripts"]) {
            let is_beside = key.strip_prefix("pre").or(key.strip_prefix("post")) == Some(name);
            if is_meant(key) || is_beside {
                bodies.push(format!("{} {}", scalar(script), if is_beside { "" } else { passed }));
            }
        }
        for body in &bodies {
            self.script(&path, body, Shell::PLAIN, context);
        }
        Some(bodies).filter(|bodies| !bodies.is_empty())
    }

    fn make(&mut self, arguments: &[String], outer: &Context) -> Option<Vec<String>> {
        let mut context = outer.clone();
        let folder = selected(arguments, "-C");
        context.move_to(folder.first().unwrap_or(&""));
        context.is_failure_ignored |= arguments.iter().any(|word| word == "-i" || word == "--ignore-errors");
        let paths =
            ["GNUmakefile", "Makefile", "makefile", "justfile", "Justfile"].map(|name| context.folder.join(name));
        let (path, text) = paths.iter().find_map(|path| Some((path, self.text(path)?)))?;
        let rules = rules(&text);
        let is_target = |word: &&str| !word.starts_with('-') && !word.contains('=') && !folder.contains(word);
        let mut targets: Vec<_> = arguments.iter().map(String::as_str).filter(is_target).collect();
        if targets.is_empty() {
            targets.extend(
                rules.iter().flat_map(|rule| &rule.targets).find(|name| !name.starts_with('.')).map(String::as_str),
            );
        }
        context.is_failure_ignored |= rules.iter().any(|rule| rule.targets == [".IGNORE"]);
        let mut bodies = Vec::new();
        let mut next = 0;
        while let Some(target) = targets.get(next).copied() {
            next += 1;
            for rule in rules.iter().filter(|rule| rule.targets.iter().any(|name| name == target)) {
                let needed: Vec<_> =
                    rule.needs.iter().map(String::as_str).filter(|name| !targets.contains(name)).collect();
                targets.extend(needed);
                for line in &rule.recipe {
                    self.line_of_task(path, line.trim_start_matches(['@', '+']), &context);
                }
                bodies.push(rule.recipe.join("\n"));
            }
        }
        Some(bodies).filter(|bodies| !bodies.is_empty())
    }

    /// Reads a line of Make or tox, where a leading `-` excuses its failure.
    fn line_of_task(&mut self, path: &RepoPath, line: &str, outer: &Context) {
        let context =
            Context { is_failure_ignored: outer.is_failure_ignored || line.starts_with('-'), ..outer.clone() };
        self.script(path, line.trim_start_matches(['-', '@', ' ']), Shell::PLAIN, &context);
    }

    /// Reads the environments of tox that `names` has. With no name, it reads the default ones, and with one that CI fills
    /// in, all.
    fn tox(&mut self, names: &[&str], outer: &Context) -> Option<Vec<String>> {
        let paths = ["tox.ini", "tox.toml", "pyproject.toml"].map(|name| outer.folder.join(name));
        let (path, settings) = paths.iter().find_map(|path| Some((path, tox_settings(path, &self.text(path)?)?)))?;
        let defaults = settings.get("env_list").unwrap_or(&settings["envlist"]).to_string();
        let is_run = |name: &str| match names {
            [] => defaults.contains(name),
            _ => names.iter().any(|given| given.contains('$') || given.split(',').any(|given| given == name)),
        };
        let base = &settings["env_run_base"];
        let uses_base = names.is_empty() || names.iter().any(|name| settings["env"].get(name).is_none());
        let named = entries(&settings["env"]).filter(|(name, _)| is_run(name)).map(|(_, environment)| environment);
        let mut bodies = Vec::new();
        for environment in named.chain(uses_base.then_some(base)) {
            let setting = |key: &str| environment.get(key).unwrap_or(&base[key]);
            let mut context = outer.clone();
            context.is_failure_ignored |= setting("ignore_outcome").to_string().to_lowercase().contains("true");
            for variables in [setting("setenv"), setting("set_env")] {
                let lines = list(variables).iter().filter_map(|line| scalar(line).split_once('='));
                for (name, value) in lines.chain(entries(variables).map(|(name, value)| (name.as_str(), scalar(value))))
                {
                    context.set_variable(name.trim(), value.trim());
                }
            }
            for command in list(setting("commands")) {
                let line = list(command).iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ");
                self.line_of_task(path, &line.replace("{posargs}", "").replace("{envpython}", "python"), &context);
                bodies.push(line);
            }
        }
        Some(bodies)
    }

    fn nox(&mut self, names: &[&str], outer: &Context) -> Option<Vec<String>> {
        let path = outer.folder.join("noxfile.py");
        let file = TokenizedFile::of(Source::parse(&path, self.state.read(&path)?)?);
        let defaults = file.definition("sessions").filter(|_| names.is_empty());
        let is_run = |name: &str| match defaults {
            Some(defaults) => defaults.iter().any(|token| token.text == name),
            None => {
                names.is_empty()
                    || names.iter().any(|given| given.contains('$') || given.replace('-', "_").starts_with(name))
            }
        };
        let mut bodies = Vec::new();
        for session in file.source.nodes.iter().filter(|node| node.kind == NodeKind::Function && is_run(node.name())) {
            let tokens = file.within(session.range.clone());
            for (_, arguments) in calls(tokens).filter(|(name, _)| tokens[*name].is("run")) {
                let words = items(arguments).into_iter().filter(|word| word.len() == 1 && word[0].kind == Lexeme::Text);
                let line = words.map(|word| word[0].text.as_str()).collect::<Vec<_>>().join(" ");
                let mut context = outer.clone();
                context.is_failure_ignored |= arguments.iter().any(|token| token.is("success_codes"));
                self.script(&path, &line, Shell::PLAIN, &context);
                bodies.push(line);
            }
        }
        Some(bodies)
    }
}

/// The words after an option, up to the next option.
fn selected<'a>(arguments: &'a [String], option: &str) -> Vec<&'a str> {
    let is_it = |word: &str| word == option || option == "-s" && word.starts_with("--session");
    let after = arguments.iter().skip_while(|word| !is_it(word)).skip(1).take_while(|word| !word.starts_with('-'));
    after.map(String::as_str).take(if option == "-s" { usize::MAX } else { 1 }).collect()
}

struct Rule {
    targets: Vec<String>,
    needs: Vec<String>,
    recipe: Vec<String>,
}

/// The rules of a Makefile or a justfile, with plain variables filled in.
fn rules(text: &str) -> Vec<Rule> {
    /// Variables that are defined by each other can double in length with each line.
    const LONGEST_VALUE: usize = 2000;
    let text = text.replace("\\\n", " ");
    let mut variables = HashMap::new();
    let mut rules: Vec<Rule> = Vec::new();
    for line in text.lines().filter(|line| !line.trim_start().starts_with('#')) {
        let mut pieces = line.split("$(");
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            match piece.split_once(')').and_then(|(name, rest)| Some((variables.get(name)?, rest))) {
                Some((value, rest)) => filled += &format!("{value}{rest}"),
                None => filled += &format!("$({piece}"),
            }
        }
        let words = |text: &str| text.split_whitespace().map(String::from).collect();
        if filled.starts_with(['\t', ' ']) {
            if let Some(rule) = rules.last_mut() {
                rule.recipe.push(filled.trim().replace("$$", "$"));
            }
        } else if let Some((name, value)) =
            filled.split_once('=').filter(|(name, _)| !name.trim_end_matches(':').contains(':'))
        {
            if value.len() <= LONGEST_VALUE && !name.ends_with('+') {
                variables.insert(name.trim_end_matches([':', '?', ' ']).to_owned(), value.trim().to_owned());
            }
        } else if let Some((targets, needs)) = filled.split_once(':') {
            let needs = needs.split('#').next().unwrap_or_default();
            rules.push(Rule { targets: words(targets), needs: words(needs), recipe: Vec::new() });
        }
    }
    rules
}

/// The settings of tox, in the shape that they have in TOML.
fn tox_settings(path: &RepoPath, text: &str) -> Option<Value> {
    if path.extension() == "toml" {
        let table: Value = toml::from_str(text).ok()?;
        let settings = if path.file_name() == "tox.toml" { &table } else { table["tool"].get("tox")? };
        return settings["legacy_tox_ini"]
            .as_str()
            .map_or(Some(settings.clone()), |ini| tox_settings(RepoPath::new("tox.ini"), ini));
    }
    let mut sections = HashMap::<&str, HashMap<&str, Vec<&str>>>::new();
    let mut section = "";
    let mut key = "";
    let text = text.replace("\\\n", " ");
    for line in text.lines().filter(|line| !line.trim().is_empty() && !line.trim().starts_with(['#', ';'])) {
        let mut value = line;
        if line.starts_with('[') {
            section = line.trim().trim_matches(['[', ']']);
            continue;
        } else if !line.starts_with([' ', '\t']) {
            (key, value) = line.split_once('=').unwrap_or_default();
        }
        // A line can be meant for some environments only, as in `lint: ruff check`.
        let command =
            value.trim().split_once(": ").filter(|(factors, _)| !factors.contains(' ')).map_or(value, |(_, rest)| rest);
        sections.entry(section).or_default().entry(key.trim()).or_default().push(command.trim());
    }
    let named: HashMap<_, _> =
        sections.iter().filter_map(|(name, keys)| Some((name.strip_prefix("testenv:")?, keys))).collect();
    let defaults = sections.get("tox").and_then(|keys| keys.get("envlist").or(keys.get("env_list")));
    Some(serde_json::json!({ "env": named, "env_run_base": sections.get("testenv"), "env_list": defaults }))
}

//! Decides whether a command is a check, and which.

use switchback_languages::{CheckPurpose, LANGUAGES};

use super::shell::Shell;
use super::{Check, CheckReader, Context, MOST_COMMANDS};
use crate::words::words_of;

/// Programs that run the command after them, each with the subcommand that does so, if it needs one.
const WRAPPERS: &[(&str, &str)] = &[
    ("uv", "run"),
    ("poetry", "run"),
    ("pipenv", "run"),
    ("pdm", "run"),
    ("hatch", "run"),
    ("pipx", "run"),
    ("pixi", "run"),
    ("conda", "run"),
    ("coverage", "run"),
    ("bundle", "exec"),
    ("npm", "exec"),
    ("pnpm", "exec"),
    ("pnpm", "dlx"),
    ("go", "tool"),
    ("uvx", ""),
    ("npx", ""),
    ("bunx", ""),
    ("sudo", ""),
    ("env", ""),
    ("time", ""),
    ("timeout", ""),
    ("exec", ""),
    ("xvfb-run", ""),
    ("cross-env", ""),
    ("nyc", ""),
    ("c8", ""),
    ("python", ""),
    ("bash", ""),
    ("sh", ""),
    ("source", ""),
    (".", ""),
];
/// The options of those programs that take the next word as their value.
const VALUE_OPTIONS: &[&str] = &[
    "--group",
    "--extra",
    "--with",
    "--python",
    "--from",
    "--package",
    "--directory",
    "--project",
    "--source",
    "-p",
    "-n",
    "-W",
    "-X",
];
/// The words by which an unknown program, task or action is taken to be a check.
const CHECK_WORDS: &[&str] = &[
    "test",
    "tests",
    "testing",
    "lint",
    "linter",
    "check",
    "checks",
    "typecheck",
    "verify",
    "validate",
    "audit",
    "vet",
    "scan",
    "analyze",
    "e2e",
    "ctest",
    "rspec",
    "phpunit",
    "rubocop",
    "shellcheck",
    "actionlint",
    "semgrep",
    "gitleaks",
    "trivy",
    "switchback",
];
/// The words which show that a command only prepares for a check, or reports on one.
const CHORE_WORDS: &[&str] = &[
    "install", "setup", "upload", "download", "publish", "deploy", "cache", "report", "reporter", "results", "echo",
    "printf", "cd", "cp", "mv", "rm", "ls", "cat", "mkdir", "chmod", "touch", "export", "git", "curl", "wget", "tar",
    "add", "for", "pushd", "tee", "grep", "sed", "find", "clean",
];

/// The words by which a script or a task is taken to build something.
const BUILD_WORDS: &[&str] = &["build", "compile", "gen", "generate", "codegen", "proto", "protos", "protoc"];

impl CheckReader<'_> {
    /// Counts one more command, and says whether to stop reading.
    pub(super) fn is_exhausted(&mut self, context: &Context) -> bool {
        self.commands_read += 1;
        context.is_too_deep() || self.commands_read > MOST_COMMANDS
    }

    pub(super) fn command(&mut self, words: &[String], mut context: Context) {
        if self.is_exhausted(&context) {
            return;
        }
        let mut words = words;
        loop {
            let Some((first, rest)) = words.split_first() else { return };
            let program = program_name(first);
            let wrapper = WRAPPERS.iter().find(|(name, verb)| {
                *name == program && (verb.is_empty() || rest.first().is_some_and(|word| word == verb))
            });
            if let Some((name, value)) = first.split_once('=') {
                context.set_variable(name, value);
                words = rest;
            } else if let ("bash" | "sh", [option, script, ..]) = (program, rest)
                && option.starts_with('-')
                && option.ends_with('c')
            {
                let Some((path, _)) = context.route.last().cloned() else { return };
                return self.script(
                    &path,
                    script,
                    Shell { exits_on_error: option.contains('e'), ..Shell::PLAIN },
                    &context,
                );
            } else if let Some((_, verb)) = wrapper {
                if let Some(at) = rest.iter().position(|word| word == "--directory").filter(|_| program == "uv") {
                    context.move_to(rest.get(at + 1).map_or("", String::as_str));
                }
                words = without_options(&rest[usize::from(!verb.is_empty())..]);
            } else {
                break;
            }
        }
        let known = self.checks.len();
        let is_followed = self.task(&words[0], &words[1..], &context);
        if self.checks.len() == known {
            self.note_build(words, &context);
        }
        // A task in which nothing is recognized may still be a check, by its name. An emptied one is none.
        if self.checks.len() == known && is_followed != Some(false) {
            self.tool(words, context);
        }
    }

    /// Notes a command that may make what the tests load. A package's own scripts are left to the runners to detect.
    fn note_build(&mut self, words: &[String], context: &Context) {
        let program = program_name(&words[0]);
        let is_named =
            words.iter().take(2).flat_map(|word| words_of(word)).any(|word| BUILD_WORDS.contains(&word.as_str()));
        let is_script = program.ends_with(".py") || program.ends_with(".sh");
        let is_known = words.len() < 20 && words.iter().all(|word| !word.contains(['$', '>']));
        if is_named && is_known && (is_script || ["make", "just", "protoc", "buf"].contains(&program)) {
            let start = match program.rsplit_once('.') {
                Some((_, "py")) => Some("python3".to_owned()),
                Some(_) => Some("bash".to_owned()),
                None => None,
            };
            self.builds.retain(|(folder, _)| *folder != context.folder);
            self.builds.push((context.folder.clone(), start.into_iter().chain(words.iter().cloned()).collect()));
        }
    }

    fn tool(&mut self, words: &[String], context: Context) {
        let program = program_name(&words[0]);
        let arguments = &words[1..];
        let is_run = |tool: &str| match tool.split_once(' ') {
            Some((name, subcommand)) => name == program && arguments.iter().any(|word| word == subcommand),
            None => tool == program,
        };
        let operands = arguments.iter().filter(|word| !word.starts_with('-') && *word != "run");
        let mut named: Vec<_> =
            operands.take(2).map(String::as_str).filter(|word| !word.contains(['$', '='])).collect();
        let has = |text: &str, list: &[&str]| words_of(text).iter().any(|word| list.contains(&word.as_str()));
        let is_chore = has(program, CHORE_WORDS) || named.iter().any(|word| has(word, &CHORE_WORDS[..9]));
        named.retain(|word| has(word, CHECK_WORDS) && !has(program, CHECK_WORDS));
        let has_floor = arguments.iter().any(|word| word.contains("fail-under"));
        let (tool, purpose) = match known_tool(is_run) {
            Some((tool, purpose)) => (tool.to_owned(), Some(purpose)),
            None if has_floor => (program.to_owned(), None),
            // `test` alone is the shell's own command.
            None if is_chore || ["test", "[", "[["].contains(&program) => return,
            None if has(program, CHECK_WORDS) => (program.to_owned(), None),
            None if named.is_empty() => return,
            None => (format!("{program} {}", named[0]), None),
        };
        let arguments = arguments.iter().filter(|word| !tool.ends_with(&format!(" {word}")));
        let arguments = arguments.chain(&context.options).cloned().collect();
        self.checks.push(Check {
            words: words.to_vec(),
            builds: self.builds.clone(),
            ..Check::new(tool, purpose, arguments, context)
        });
    }

    /// Adds a hook or an action, if its name says that it is a check.
    pub(super) fn named_check(&mut self, name: &str, arguments: Vec<String>, context: Context) {
        let words = words_of(name);
        let has = |list: &[&str]| words.iter().any(|word| list.contains(&word.as_str()));
        let is_named = |tool: &str| {
            let parts =
                words_of(tool.strip_prefix("cargo ").filter(|subcommand| *subcommand == "clippy").unwrap_or(tool));
            words.windows(parts.len().max(1)).any(|run| run == parts)
        };
        let (tool, purpose) = match known_tool(is_named) {
            _ if has(CHORE_WORDS) => return,
            Some((tool, purpose)) => (tool.to_owned(), Some(purpose)),
            None if has(CHECK_WORDS) => (name.to_owned(), None),
            None => return,
        };
        self.checks.push(Check::new(tool, purpose, arguments, context));
    }
}

fn known_tool(matches: impl Fn(&str) -> bool) -> Option<(&'static str, CheckPurpose)> {
    CheckPurpose::ALL.into_iter().find_map(|purpose| {
        let mut tools = LANGUAGES.iter().flat_map(|language| (language.checking.tools)(purpose));
        tools.find(|tool| matches(tool)).map(|tool| (*tool, purpose))
    })
}

/// A program's name without its folder and version, and with wrapper scripts named as what they wrap.
pub(super) fn program_name(word: &str) -> &str {
    let name = word.rsplit('/').next().unwrap_or_default().split('@').next().unwrap_or_default();
    match name {
        "mvnw" => "mvn",
        "gradlew" => "gradle",
        "$(MAKE)" => "make",
        _ if name.starts_with("python") || name == "py" => "python",
        _ => name,
    }
}

fn without_options(mut words: &[String]) -> &[String] {
    while let [option, rest @ ..] = words
        && option.starts_with(|first: char| first == '-' || first.is_ascii_digit())
    {
        words = if VALUE_OPTIONS.contains(&option.as_str()) { rest.get(1..).unwrap_or_default() } else { rest };
    }
    words
}

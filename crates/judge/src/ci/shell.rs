//! Splits a shell script into commands, and works out whose failure fails the script.

use switchback_events::RepoPath;

use super::{CheckReader, Context};

#[derive(Clone, Copy)]
pub(super) struct Shell {
    pub(super) exits_on_error: bool,
    pub(super) has_pipefail: bool,
}

impl Shell {
    pub(super) const STRICT: Self = Self { exits_on_error: true, has_pipefail: true };
    /// `sh -c`, whose status is that of its last command.
    pub(super) const PLAIN: Self = Self { exits_on_error: false, has_pipefail: false };

    fn set(&mut self, options: &[String]) {
        for option in options {
            if option.starts_with(['-', '+']) && option.contains('e') {
                self.exits_on_error = option.starts_with('-');
            }
        }
        for pair in options.windows(2) {
            match pair[1].as_str() {
                "pipefail" => self.has_pipefail = pair[0].starts_with('-'),
                "errexit" => self.exits_on_error = pair[0].starts_with('-'),
                _ => {}
            }
        }
    }
}

struct Command {
    text: String,
    /// The operator after it. A line's end counts as `;`.
    then: &'static str,
}

impl CheckReader<'_> {
    pub(super) fn script(&mut self, path: &RepoPath, script: &str, mut shell: Shell, outer: &Context) {
        let commands = split(script);
        let mut context = outer.clone();
        // For each `if` that is open, its condition.
        let mut open: Vec<String> = Vec::new();
        for (at, command) in commands.iter().enumerate() {
            let all = words(&command.text);
            let keywords = ["if", "elif", "then", "else", "do", "while", "until", "!", "{"];
            let start = all.iter().take_while(|word| keywords.contains(&word.as_str())).count();
            let (keywords, words) = all.split_at(start);
            let is_condition = keywords.iter().any(|word| ["if", "elif", "while", "until"].contains(&word.as_str()));
            let previous =
                at.checked_sub(1).map(|previous| &commands[previous]).filter(|previous| previous.then != ";");
            match words.split_first().map(|(program, rest)| (program.as_str(), rest)) {
                Some(("fi", _)) => _ = open.pop(),
                Some(("set", options)) => shell.set(options),
                Some(("cd", [folder])) => context.move_to(folder),
                Some(("export", [setting])) => {
                    let (name, value) = setting.split_once('=').unwrap_or_default();
                    context.set_variable(name, value);
                }
                Some(("exit", _))
                    if open.is_empty()
                        && previous.is_none()
                        && command.text.starts_with("exit")
                        && !script.contains(['{', ')']) =>
                {
                    return;
                }
                _ => {}
            }
            let rest = &commands[at..];
            let mut here = context.at(path, &command.text);
            here.conditions.extend(open.iter().map(|condition| format!("if {condition}")));
            let guard = previous.filter(|previous| is_guard(previous));
            here.conditions.extend(guard.map(|guard| format!("{} {}", guard.text, guard.then)));
            here.is_failure_ignored |= if is_condition {
                !fails_later(rest)
            } else {
                !keywords.iter().all(|word| word != "!") || !is_fatal(rest, shell)
            };
            self.command(words, here);
            open.extend(keywords.iter().any(|word| word == "if").then(|| words.join(" ")));
        }
    }
}

/// Whether a command decides if the next one runs, other than by failing the script.
fn is_guard(command: &Command) -> bool {
    let program = command.text.split_whitespace().next().unwrap_or_default();
    ["[", "[[", "test", "true", "false", ":"].contains(&program) && ["&&", "||"].contains(&command.then)
}

/// Whether the script fails if the first of `commands` does.
fn is_fatal(commands: &[Command], shell: Shell) -> bool {
    let list =
        commands.iter().position(|command| [";", "&"].contains(&command.then)).map_or(commands.len(), |end| end + 1);
    let (list, later) = commands.split_at(list);
    if list[0].then == "|" && !shell.has_pipefail || list.last().is_some_and(|last| last.then == "&") {
        return commands.iter().any(|command| command.text.contains("PIPESTATUS") || command.text.starts_with("wait"));
    }
    if let Some(at) = list.iter().position(|command| command.then == "||") {
        let is_retry =
            list.get(at + 1).is_some_and(|next| next.text.split(' ').next() == list[0].text.split(' ').next());
        return if is_retry { is_fatal(&commands[at + 1..], shell) } else { fails_later(&commands[at + 1..]) };
    }
    let is_last = later.iter().all(|command| ["fi", "done", "}"].contains(&command.text.as_str()));
    shell.exits_on_error || is_last || later.first().is_some_and(|next| next.text.contains("$?"))
}

/// Whether one of `commands` can end the script with a status other than 0.
fn fails_later(commands: &[Command]) -> bool {
    commands.iter().any(|command| {
        let words = words(&command.text);
        words.first().is_some_and(|first| first == "false")
            || words.windows(2).any(|pair| pair[0] == "exit" && pair[1] != "0")
    })
}

fn words(command: &str) -> Vec<String> {
    shlex::split(command).unwrap_or_else(|| command.split_whitespace().map(String::from).collect())
}

fn split(script: &str) -> Vec<Command> {
    let script = script.replace("\\\n", " ");
    let mut commands = Vec::new();
    let mut text = String::new();
    let mut rest = script.as_str();
    let mut finish = |text: &mut String, then| {
        if !text.trim().is_empty() {
            commands.push(Command { text: text.trim().into(), then });
        }
        text.clear();
    };
    while let Some(letter) = rest.chars().next() {
        let up_to = |end: &str| rest[1..].find(end).map_or(rest.len(), |at| at + 1 + end.len());
        let is_redirection = text.ends_with(['>', '<']) || rest.starts_with("&>");
        let operator =
            ["&&", "||", "|", "&", ";"].into_iter().find(|operator| rest.starts_with(operator) && !is_redirection);
        if let Some(operator) = operator {
            finish(&mut text, operator);
            rest = &rest[operator.len()..];
            continue;
        }
        let length = match letter {
            '\'' => up_to("'"),
            '"' => up_to("\""),
            '$' if rest.starts_with("${{") => up_to("}}"),
            '$' if rest.starts_with("$(") => up_to(")"),
            _ => letter.len_utf8(),
        };
        match letter {
            '#' if text.is_empty() || text.ends_with(' ') => {
                rest = &rest[rest.find('\n').unwrap_or(rest.len())..];
                continue;
            }
            '\n' => finish(&mut text, ";"),
            // A subshell changes nothing about what fails.
            '(' | ')' => text.push(' '),
            // An expression of the CI service is one word.
            '$' if rest.starts_with("${{") => text.extend(rest[..length].split_whitespace()),
            _ => text.push_str(&rest[..length]),
        }
        rest = &rest[length..];
    }
    finish(&mut text, ";");
    commands
}

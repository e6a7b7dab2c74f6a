//! Asks for review when a handler, a route or an application loses what decided who may use it.

use std::collections::{BTreeMap, BTreeSet};

use switchback_events::Finding;
use switchback_languages::{Lexeme, NodeKind, Source, Tag, Token, TokenizedFile, calls, spelling};
use switchback_perception::CodeIndex;

use super::{Gate, GateCheck, GateStage};
use crate::case::{Case, GateOutput};
use crate::change::{ChangedFile, CodeChange, ParsedFile};
use crate::error::Result;
use crate::guards::{Guard, Guarded, Subject, subjects};
use crate::words::words_of;

pub(super) const GATE: Gate = Gate {
    name: "authorization",
    owns: "a decorator, dependency or middleware for authorization that was removed or loosened",
    remedy: "put it back, or waive this if the access is meant to be opened",
    stage: GateStage::Reading,
    check: GateCheck::Any(check),
};

/// The words by which a library's guard is known. The project's own are also known by what they do.
const ACCESS_WORDS: &[&str] = &[
    "auth",
    "authn",
    "authz",
    "authenticate",
    "authenticated",
    "authentication",
    "authorize",
    "authorized",
    "authorization",
    "authorise",
    "authorised",
    "authorisation",
    "authority",
    "oauth",
    "oauth2",
    "jwt",
    "bearer",
    "csrf",
    "acl",
    "rbac",
    "permission",
    "permissions",
    "secured",
    "guard",
    "guards",
    "superuser",
    "claims",
    "principal",
    "deny",
    "protect",
    "protected",
];
/// A name with a word from each of these lists is a guard too, as `login_required` and `get_current_user` are.
const WHO_WORDS: &[&str] = &[
    "login", "logged", "signed", "user", "admin", "staff", "role", "roles", "scope", "scopes", "token", "key",
    "session", "owner", "perm",
];
const DEMAND_WORDS: &[&str] = &[
    "require", "required", "requires", "ensure", "verify", "check", "current", "is", "has", "only", "allowed",
    "passes", "in", "api",
];
/// What is mounted or configured beside guards, and may have one of their words in its name.
const OTHER_WORDS: &[&str] = &[
    "router",
    "routes",
    "controller",
    "view",
    "views",
    "service",
    "form",
    "request",
    "response",
    "schema",
    "serializer",
    "config",
    "error",
    "exception",
    "dto",
    "urls",
];
/// The names that switch a guard off, as their words.
const OPENERS: &[&str] = &[
    "csrf exempt",
    "login not required",
    "permit all",
    "allow any",
    "allow anonymous",
    "public",
    "skip auth",
    "no auth",
];
/// The most calls through which a guard is followed to the place where it refuses.
const DEEPEST: usize = 2;

type Subjects<'a> = BTreeMap<Subject, Guarded<'a>>;

fn check(case: &Case<'_>) -> Result<GateOutput> {
    let files: Vec<_> = case.change.files.iter().filter(|file| !file.for_tests).collect();
    let sides: Vec<_> = files
        .iter()
        .map(|file| [file.old_code(), file.new_code()].map(|code| code.map(subjects).unwrap_or_default()))
        .collect();
    let comparison = Comparison { change: case.change, index: &case.cache.names, sides: &sides };
    let mut findings = Vec::new();
    for (file, [old, new]) in files.iter().zip(&sides) {
        for (subject, was) in old {
            let unguarded = file.new_code().and_then(|code| unguarded(subject, was, code));
            if let Some(now) = comparison.successor(subject, was, old, new).or(unguarded.as_ref()) {
                findings.extend(comparison.finding(subject, was, now));
            }
        }
    }
    Ok(findings.into())
}

/// What is left where a subject was nothing but its guards: a router with no middleware, or a class without its list.
fn unguarded<'a>(subject: &Subject, was: &Guarded<'_>, code: &'a ParsedFile) -> Option<Guarded<'a>> {
    let line = match subject {
        Subject::Router(name) => code.mentions(name).then_some(was.line)?,
        Subject::Definition(symbol) => {
            let list = was.code.namesakes(symbol).find(|node| node.kind == NodeKind::Value)?;
            *code.namesakes(list.scope()).next()?.lines.start()
        }
        Subject::Route(_) => return None,
    };
    Some(Guarded { code, line, is_wide: true, routes: Vec::new(), guards: Vec::new() })
}

struct Comparison<'a> {
    change: &'a CodeChange<'a>,
    index: &'a CodeIndex,
    /// The subjects of each changed file, before and after.
    sides: &'a [[Subjects<'a>; 2]],
}

impl<'a> Comparison<'a> {
    /// What a subject has become: itself, a renamed handler of the same routes, or its namesake in another file.
    fn successor(
        &self,
        subject: &Subject,
        was: &Guarded<'_>,
        old: &Subjects<'_>,
        new: &'a Subjects<'a>,
    ) -> Option<&'a Guarded<'a>> {
        let renamed = || {
            let mut added = new.iter().filter(|(other, _)| {
                !old.contains_key(other) && matches!((subject, other), (Subject::Definition(_), Subject::Definition(_)))
            });
            added.find(|(_, now)| !was.routes.is_empty() && now.routes == was.routes).map(|(_, now)| now)
        };
        let moved = || self.sides.iter().find_map(|[old, new]| new.get(subject).filter(|_| !old.contains_key(subject)));
        new.get(subject).or_else(renamed).or_else(moved)
    }

    fn finding(&self, subject: &Subject, was: &Guarded<'_>, now: &Guarded<'_>) -> Option<Finding> {
        let (Subject::Definition(title) | Subject::Route(title) | Subject::Router(title)) = subject;
        let lost = surplus(was, now);
        let gained = surplus(now, was);
        let finding =
            |message: String, evidence: String| Some(Finding::new(&now.code.source.path, now.line, message, evidence));
        if let Some(opener) = gained.iter().find(|guard| is_opener(guard) && !was.guards.iter().any(is_opener)) {
            return finding(
                format!("`{title}` is now opened by `{}`", opener.name),
                format!("now: {}", now.code.quote(opener.tokens)),
            );
        }
        let is_loss = |guard: &&&Guard<'_>| {
            !is_opener(guard)
                && !self.is_replaced(guard, &gained, subject, now)
                && self.is_about_access(guard, was.code)
        };
        let guard = lost.iter().find(is_loss)?;
        let heir = gained.iter().find(|heir| last_name(heir) == last_name(guard) || has_access_name(&heir.name));
        let evidence = format!(
            "was: {}\nnow: {}",
            was.code.quote(guard.tokens),
            heir.map_or("nothing".into(), |heir| now.code.quote(heir.tokens))
        );
        let message = match heir {
            Some(_) => format!("the guard `{}` of `{title}` has changed", guard.name),
            None => format!("`{title}` is no longer guarded by `{}`", guard.name),
        };
        finding(message, evidence)
    }

    /// Whether a guard that a subject has lost is still in force: renamed, moved to a wider scope, or called in the body.
    fn is_replaced(&self, guard: &Guard<'_>, gained: &[&Guard<'_>], subject: &Subject, now: &Guarded<'_>) -> bool {
        let name = last_name(guard);
        let files = &self.change.files;
        let defines = |code: Option<&ParsedFile>, name: &str| {
            code.is_some_and(|code| code.nodes_named(name).any(|node| node.defines()))
        };
        let is_renamed = |file: &ChangedFile| {
            let is_new = |heir: &&Guard<'_>| {
                defines(file.new_code(), last_name(heir)) && !defines(file.old_code(), last_name(heir))
            };
            defines(file.old_code(), name) && !defines(file.new_code(), name) && gained.iter().any(is_new)
        };
        let has_widened = self.sides.iter().any(|[old, new]| {
            let has = |guarded: &Guarded<'_>| guarded.guards.iter().any(|other| is_same(other, guard));
            new.iter().any(|(other, wide)| {
                wide.is_wide && has(wide) && !old.get(other).is_some_and(has) && covers(other, subject)
            })
        });
        let is_called = matches!(subject, Subject::Definition(symbol) if now.code.namesakes(symbol).any(|node| {
            let body = now.code.body(node);
            !now.is_wide && calls(body).any(|(at, _)| body[at].is(name) && now.code.is_unmatched(body[at].range.start))
        }));
        // An alias such as `CurrentUser = Annotated[User, Depends(get_current_user)]`.
        let is_aliased = gained.iter().any(|heir| {
            let mut definitions = files.iter().filter_map(|file| file.new_code()?.definition(last_name(heir)));
            definitions.any(|value| value.iter().any(|token| token.is(name)))
        });
        let is_inlined = gained.iter().any(|heir| {
            let mut definitions = files.iter().filter_map(|file| file.old_code()?.definition(name));
            definitions.any(|value| value.iter().any(|token| token.is(last_name(heir)))) && has_access_name(&heir.name)
        });
        files.iter().any(is_renamed) || has_widened || is_called || is_aliased || is_inlined
    }

    fn is_about_access(&self, guard: &Guard<'_>, code: &ParsedFile) -> bool {
        let name = last_name(guard);
        if words_of(name).last().is_some_and(|word| OTHER_WORDS.contains(&word.as_str())) {
            return false;
        }
        has_access_name(&guard.name) || guard.tokens[0].has(Tag::AccessRule) || self.is_known_to_refuse(name, code)
    }

    /// Whether the project's own definition of `name`, as `code` sees it, turns requests away as unauthorized.
    fn is_known_to_refuse(&self, name: &str, code: &TokenizedFile) -> bool {
        if code.source.nodes.iter().any(|node| node.defines() && node.name() == name) {
            return refuses(code, name);
        }
        let before = self.change.before;
        let graph = self.index.graph(before);
        graph.look_up(name).into_iter().take(3).any(|id| {
            let path = graph.path(id);
            let source = before.read(path).and_then(|bytes| Source::parse(path, bytes));
            source.is_some_and(|source| refuses(&TokenizedFile::of(source), name))
        })
    }
}

/// Whether the guards of `wide` can apply to `subject`. A class covers only its own members.
fn covers(wide: &Subject, subject: &Subject) -> bool {
    match (wide, subject) {
        (Subject::Definition(class), Subject::Definition(member))
            if class.starts_with(char::is_uppercase) && class.contains(char::is_lowercase) =>
        {
            member.starts_with(class.split('.').next().unwrap_or_default())
        }
        _ => true,
    }
}

/// The guards that `this` has more of than `other`.
fn surplus<'g, 'a>(this: &'g Guarded<'a>, other: &Guarded<'_>) -> Vec<&'g Guard<'a>> {
    let mut unmatched: Vec<_> = other.guards.iter().collect();
    let mut surplus = Vec::new();
    for guard in &this.guards {
        match unmatched.iter().position(|candidate| is_same(candidate, guard)) {
            Some(at) => _ = unmatched.swap_remove(at),
            None => surplus.push(guard),
        }
    }
    surplus
}

/// Whether two guards have one name and demand the same, however they are imported and whatever they wrap.
fn is_same(a: &Guard<'_>, b: &Guard<'_>) -> bool {
    let demands = |guard: &Guard<'_>| {
        let is_demand = |token: &&Token| {
            token.kind == Lexeme::Text && !token.text.starts_with('/')
                || token.has_any(&[Tag::True, Tag::False])
                || token.kind == Lexeme::Word && !token.text.contains(char::is_lowercase)
        };
        let end = guard.arguments.iter().position(|token| token.is_any(&["=>", "->"]) || token.has(Tag::Function));
        spelling(
            &guard.arguments[..end.unwrap_or(guard.arguments.len())]
                .iter()
                .filter(is_demand)
                .cloned()
                .collect::<Vec<_>>(),
        )
    };
    last_name(a) == last_name(b) && demands(a) == demands(b)
}

fn last_name<'g>(guard: &'g Guard<'_>) -> &'g str {
    guard.name.rsplit('.').next().unwrap_or_default()
}

fn is_opener(guard: &Guard<'_>) -> bool {
    guard.name != "public" && OPENERS.contains(&words_of(last_name(guard)).join(" ").as_str())
}

fn has_access_name(name: &str) -> bool {
    let has = |words: &[String], list: &[&str]| words.iter().any(|word| list.contains(&word.as_str()));
    // In `auth.required` the module says what is required, but in `auth.route` it is only a place.
    let last = words_of(name.rsplit('.').next().unwrap_or_default());
    let is_vague = last
        .iter()
        .all(|word| DEMAND_WORDS.contains(&word.as_str()) || ["middleware", "new", "default"].contains(&word.as_str()));
    let words = if is_vague { words_of(name) } else { last };
    has(&words, ACCESS_WORDS) || has(&words, WHO_WORDS) && has(&words, DEMAND_WORDS) || words == ["roles"]
}

/// Whether a file's definition of `name` refuses a request, itself or through another definition that it uses.
fn refuses(file: &TokenizedFile, name: &str) -> bool {
    let mut names = BTreeSet::from([name]);
    for _ in 0..=DEEPEST {
        let definitions = file.source.nodes.iter().filter(|node| node.defines() && names.contains(node.name()));
        let tokens: Vec<_> = definitions.flat_map(|node| file.within(node.range.clone())).collect();
        if tokens.iter().any(|token| is_refusal(token)) {
            return true;
        }
        names = tokens.iter().map(|token| token.text.as_str()).collect();
    }
    false
}

fn is_refusal(token: &Token) -> bool {
    const WORDS: &[&str] = &["401", "403", "unauthorized", "unauthorised", "unauthenticated", "forbidden", "denied"];
    // An error type or a status code, rather than a message or a variable.
    let is_constant =
        token.kind == Lexeme::Number || token.kind == Lexeme::Word && token.text.contains(char::is_uppercase);
    is_constant && words_of(&token.text).iter().any(|word| WORDS.contains(&word.as_str()))
}

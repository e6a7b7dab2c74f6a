//! The look-ups that read the state. An error is a result too: it says what was not found.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use regex::bytes::RegexBuilder;
use switchback_cancel::Cancel;
use switchback_events::RepoPath;
use switchback_perception::FoundNode;
use switchback_secrets::mask_keeping_lines;
use switchback_text as text;

use super::StateExplorer;

/// The most lines in a list of matches, files or definitions.
const MOST_LISTED: usize = 150;
/// The most definitions that are shown for one name.
const MOST_NAMESAKES: usize = 5;
const LONGEST_LINE: usize = 240;

type Found = Result<String, String>;

impl StateExplorer<'_> {
    pub(super) fn read(&self, places: &[String], room: usize) -> Found {
        if places.is_empty() {
            return Err("No place is named.".into());
        }
        let mut results = String::new();
        for (done, place) in places.iter().enumerate() {
            // What a short place leaves of its share goes to the later ones.
            let share = room.saturating_sub(results.len()) / (places.len() - done);
            results += &self.read_place(place.trim(), share).unwrap_or_else(|why| format!("--- {place}\n{why}\n"));
        }
        Ok(results)
    }

    fn read_place(&self, place: &str, room: usize) -> Found {
        let (path, lines) = match place.rsplit_once(':').and_then(|(path, lines)| Some((path, line_range(lines)?))) {
            Some((path, lines)) => (path, Some(lines)),
            None => (place, None),
        };
        let path = self.relative(path);
        if lines.is_some() || self.state.mode(path).is_some() {
            return self.excerpt(path, "", lines.unwrap_or(1..=usize::MAX), room);
        }
        let found = self.nodes(place)?;
        let (shown, others) = found.split_at(found.len().min(MOST_NAMESAKES));
        let excerpt = |found: &FoundNode| {
            let symbol = format!(":{}", found.node().symbol);
            self.excerpt(&found.source.path, &symbol, found.node().lines.clone(), room / shown.len())
        };
        let others = others.iter().map(|found| Ok(format!("Also defined: {}\n", heading(found))));
        shown.iter().map(excerpt).chain(others.take(MOST_LISTED)).collect()
    }

    /// Whole lines of a file, as many as fit. The last line says how to read the rest.
    fn excerpt(&self, path: &RepoPath, symbol: &str, wanted: RangeInclusive<usize>, room: usize) -> Found {
        let content = self.content(path)?;
        let all: Vec<_> = content.lines().collect();
        let first = (*wanted.start()).max(1);
        let last = (*wanted.end()).min(all.len());
        if first > last {
            return Err(format!("{path} has {}.", text::count(all.len(), "line")));
        }
        let mut code = String::new();
        let mut end = first;
        for (number, line) in (first..=last).zip(&all[first - 1..]) {
            if number > first && code.len() + line.len() + 200 > room {
                break;
            }
            code.extend([line, "\n"]);
            end = number;
        }
        let rest = if end < last {
            format!("[… cut; read {path}:{}-{last} for the rest …]\n", end + 1)
        } else {
            String::new()
        };
        Ok(format!("--- {path}{symbol}, lines {first}-{end} of {}\n{code}{rest}", all.len()))
    }

    /// A file's text. It is masked as a whole, since a secret may have several lines.
    fn content(&self, path: &RepoPath) -> Found {
        let bytes = self.state.read(path).filter(|_| self.private_files().all(|private| private != path));
        let bytes = bytes.ok_or_else(|| self.no_such_file(path))?;
        if bytes.contains(&0) {
            Err(format!("{path} is not text."))
        } else {
            Ok(mask_keeping_lines(&text::decode(&bytes)))
        }
    }

    pub(super) fn search(&self, pattern: &str, under: &str, cancel: &Cancel) -> Found {
        let compile = |pattern: &str| RegexBuilder::new(pattern).multi_line(true).crlf(true).build();
        // A call such as `parse(` is no regular expression, and is meant as it is written.
        let regex =
            compile(pattern).or_else(|_| compile(&regex::escape(pattern))).map_err(|error| error.to_string())?;
        let mut files = self.files_under(under)?;
        files.sort_by_key(|path| self.test_layout.is_test_file(path));
        let mut matches = Vec::new();
        for path in files.into_iter().take_while(|_| !cancel.is_cancelled()) {
            let Some(bytes) = self.state.read(path).filter(|bytes| regex.is_match(bytes) && !bytes.contains(&0)) else {
                continue;
            };
            // Only masked text is matched, so that a search cannot spell out a secret.
            let content = mask_keeping_lines(&text::decode(&bytes));
            let lines = (1..).zip(content.lines()).filter(|(_, line)| regex.is_match(line.as_bytes()));
            matches.extend(
                lines.map(|(number, line)| format!("{path}:{number}: {}", text::cut(line.trim(), LONGEST_LINE))),
            );
        }
        listed(matches, format!("No line matches `{pattern}`."))
    }

    pub(super) fn list(&self, path: &str) -> Found {
        let path = self.relative(path);
        if self.state.mode(path).is_some() {
            self.content(path)?;
            let nodes = self.index.source(self.state, path).into_iter().flat_map(|source| FoundNode::all(&source));
            let definitions = nodes.filter(|found| found.node().defines()).map(|found| {
                let node = found.node();
                format!("{} (lines {}-{})", node.symbol, node.lines.start(), node.lines.end())
            });
            return listed(definitions.collect(), format!("{path} defines nothing."));
        }
        let mut entries = BTreeMap::<&str, usize>::new();
        for file in self.files_under(path)? {
            let inside = file[path.len()..].trim_start_matches('/');
            *entries.entry(inside.split_inclusive('/').next().unwrap_or(inside)).or_default() += 1;
        }
        let entry = |(name, count): (&str, usize)| {
            if name.ends_with('/') { format!("{name} ({})", text::count(count, "file")) } else { name.into() }
        };
        listed(entries.into_iter().map(entry).collect(), "The project has no files.".into())
    }

    pub(super) fn definitions(&self, symbol: &str) -> Found {
        let users = self.nodes(symbol)?;
        let used = users.iter().take(MOST_NAMESAKES).flat_map(|user| self.index.uses(self.state, user));
        listed(
            used.map(|found| heading(&found)).collect(),
            format!("`{symbol}` uses none of the project's definitions."),
        )
    }

    pub(super) fn references(&self, symbol: &str) -> Found {
        let used = self.nodes(symbol)?;
        let sites = used.iter().take(MOST_NAMESAKES).flat_map(|used| self.index.references(self.state, used).value);
        let line = |site: switchback_perception::NameSite| {
            let user = self.index.around(self.state, &site)?;
            let number = user.source.line_of(site.range.start);
            let code = text::cut(text::decode(user.source.line(number)).trim(), LONGEST_LINE);
            let doubt = if site.is_guess { " (or another of that name)" } else { "" };
            Some(format!("{}:{number} in {}{doubt}: {code}", site.path, user.node().symbol))
        };
        listed(sites.filter_map(line).collect(), format!("Nothing in the project uses `{symbol}`."))
    }

    /// The definitions that `symbol` may mean. There is at least one.
    pub(super) fn nodes(&self, symbol: &str) -> Result<Vec<FoundNode>, String> {
        let graph = self.index.graph(self.state);
        let found: Vec<_> = graph.look_up(symbol).into_iter().filter_map(|id| self.index.found(&graph, id)).collect();
        if !found.is_empty() {
            return Ok(found);
        } else if symbol.contains('/') && !symbol.contains(':') {
            return Err(self.no_such_file(self.relative(symbol)));
        }
        let name = symbol.rsplit(['.', ':']).next().unwrap_or_default();
        let namesakes = graph.look_up(name).into_iter().filter_map(|id| self.index.found(&graph, id));
        let mut near: Vec<_> = namesakes.map(|found| found.id().to_string()).collect();
        if near.is_empty() {
            near = graph.resembling(symbol).into_iter().map(String::from).collect();
        }
        Err(format!("The project has no file or definition `{symbol}`.{}", perhaps(near)))
    }

    fn files_under(&self, path: &str) -> Result<Vec<&RepoPath>, String> {
        let path = self.relative(path);
        let private: BTreeSet<_> = self.private_files().collect();
        let is_wanted =
            |file: &&RepoPath| (path.is_empty() || *file == path || file.is_in(path)) && !private.contains(file);
        let files: Vec<_> = self.state.files().filter(is_wanted).collect();
        if files.is_empty() && !path.is_empty() { Err(self.no_such_file(path)) } else { Ok(files) }
    }

    fn no_such_file(&self, path: &RepoPath) -> String {
        let files = self.files_under("").unwrap_or_default();
        let namesakes = files.iter().filter(|file| file.file_name() == path.file_name());
        format!("The project has no file or folder {path}.{}", perhaps(namesakes.map(ToString::to_string).collect()))
    }

    /// A path as a worker may write it, from the top of the repository.
    fn relative<'p>(&self, path: &'p str) -> &'p RepoPath {
        let root = self.state.base().project.root.to_string_lossy();
        let path = path.strip_prefix(&*root).unwrap_or(path).trim_start_matches("./").trim_matches('/');
        RepoPath::new(if path == "." { "" } else { path })
    }
}

/// Parses `10-80` or `10`.
fn line_range(text: &str) -> Option<RangeInclusive<usize>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some(first.parse().ok()?..=if last.is_empty() { usize::MAX } else { last.parse().ok()? })
}

fn heading(found: &FoundNode) -> String {
    let node = found.node();
    format!("{}:{} (lines {}-{})", found.source.path, node.symbol, node.lines.start(), node.lines.end())
}

fn listed(mut lines: Vec<String>, if_empty: String) -> Found {
    let more = lines.len().saturating_sub(MOST_LISTED);
    if more > 0 {
        lines.truncate(MOST_LISTED);
        lines.push(format!("[… {more} more cut …]"));
    }
    if lines.is_empty() { Err(if_empty) } else { Ok(lines.join("\n") + "\n") }
}

fn perhaps(near: Vec<String>) -> String {
    if near.is_empty() { String::new() } else { format!(" Perhaps you mean {}.", text::list_truncated(near)) }
}

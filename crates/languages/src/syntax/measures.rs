//! The size, complexity and duplication metrics of one file, as plain data. They depend on that file alone.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHasher};
use serde::{Deserialize, Serialize};

use crate::syntax::outline::name_of;
use crate::{NodeKind, Part, Source};

/// The minimum length of a duplicate, in tokens. It must also span at least `COPY_LINES` lines of different shapes.
const COPY_TOKENS: usize = 40;
const COPY_LINES: usize = 3;

/// The metrics of one file, without its tests.
#[derive(Default, Serialize, Deserialize)]
pub struct FileMeasures {
    /// The line number of each source line, which is a line on which a token starts. Comments and docstrings do not
    /// count as tokens, nor do brackets in a language with braces. A *row* is an index into this list.
    pub rows: Vec<u32>,
    /// The functions, ordered by position. A nested function also counts towards the one around it.
    pub functions: Vec<Function>,
    /// The token sequences used to find duplicates: one starts at each row of a function that has enough tokens after
    /// it.
    pub passages: Vec<Passage>,
}

#[derive(Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    pub rows: Range<u32>,
    /// Cyclomatic complexity: one, plus one for each branch, loop, handler and short-circuit operator.
    pub complexity: u32,
    /// A hash that is equal for functions which differ only in layout, literals and variable names.
    pub shape: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Passage {
    pub shape: u64,
    pub rows: Range<u32>,
}

/// What a kind of part means for the measures.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum MeasureClass {
    Function,
    Branch,
    ShortCircuit,
    Operation,
    Statement,
    Comment,
    Variable,
    /// Any other name: of a member, a type or a label.
    Name,
    Dot,
    Bracket,
    /// A piece of a literal that is not its start.
    Filling,
    Other,
}

impl MeasureClass {
    pub(crate) fn of(kind: &str, is_named: bool, functions: &[&str], branches: &[&str]) -> Self {
        match kind {
            "&&" | "||" => Self::ShortCircuit,
            "." | "?." | "::" => Self::Dot,
            "{" | "}" | "[" | "]" | "(" | ")" | ";" | "," | ":" => Self::Bracket,
            _ if !is_named => Self::Other,
            _ if functions.contains(&kind) => Self::Function,
            _ if branches.contains(&kind) => Self::Branch,
            "binary_expression" | "let_chain" => Self::Operation,
            "expression_statement" => Self::Statement,
            "identifier" => Self::Variable,
            "string_end" | "string_fragment" | "escape_sequence" | "line_continuation" => Self::Filling,
            _ if kind.ends_with("_content") => Self::Filling,
            _ if kind.ends_with("comment") => Self::Comment,
            _ if kind.ends_with("identifier") => Self::Name,
            _ => Self::Other,
        }
    }
}

struct MeasuredToken {
    /// The token's kind or, for a name that is not a variable, a hash of its text.
    code: u64,
    /// For a variable, the distance in tokens to its previous occurrence. A copy has the same distances even if its
    /// variables are renamed.
    back: u32,
    row: u32,
}

struct Open {
    depth: usize,
    function: usize,
    token: usize,
    decisions: u32,
}

struct Meter<'a> {
    source: &'a Source,
    measures: FileMeasures,
    /// The tokens of the outermost open function.
    tokens: Vec<MeasuredToken>,
    seen: FxHashMap<&'a [u8], usize>,
    open: Vec<Open>,
    decisions: u32,
    is_member: bool,
}

impl FileMeasures {
    pub fn of(source: &Source) -> Self {
        let mut meter = Meter {
            source,
            measures: Default::default(),
            tokens: Default::default(),
            seen: Default::default(),
            open: Default::default(),
            decisions: 0,
            is_member: false,
        };
        let marked = source.nodes.iter().filter(|node| node.test && source.language.testing.has_marks);
        let mut tests = marked.map(|node| node.range.clone()).peekable();
        let mut cursor = source.root().walk();
        let classes = source.dialect.classes(&source.language.syntax);
        let mut above = Vec::new();
        loop {
            let part = cursor.node();
            let class = classes.get(usize::from(part.kind_id())).copied().unwrap_or(MeasureClass::Other);
            while tests.next_if(|test| test.end <= part.start_byte()).is_some() {}
            let is_test = !above.is_empty() && tests.peek().is_some_and(|test| test.contains(&part.start_byte()));
            if !is_test && meter.enter(part, class, &above) {
                if cursor.goto_first_child() {
                    above.push(class);
                    continue;
                }
                meter.leaf(part, class);
            }
            while !cursor.goto_next_sibling() {
                if !cursor.goto_parent() {
                    return meter.measures;
                }
                above.pop();
                meter.leave(above.len());
            }
        }
    }
}

impl Meter<'_> {
    /// Counts a part on the way down the tree. Returns whether it is code, rather than a comment, a docstring or the
    /// inside of a literal.
    fn enter(&mut self, part: Part<'_>, class: MeasureClass, above: &[MeasureClass]) -> bool {
        match class {
            MeasureClass::Comment | MeasureClass::Filling => return false,
            MeasureClass::Statement => return part.child(0).is_none_or(|first| first.kind() != "string"),
            MeasureClass::Branch => self.decisions += 1,
            MeasureClass::ShortCircuit => self.decisions += u32::from(above.last() == Some(&MeasureClass::Operation)),
            MeasureClass::Function => self.begin(part, above.len()),
            _ => {}
        }
        true
    }

    /// Starts measuring a function. An anonymous function counts as part of the one around it, if there is one.
    fn begin(&mut self, part: Part<'_>, depth: usize) {
        let bound = || {
            let parent = part.parent().filter(|parent| parent.kind() != "arguments")?;
            ["name", "key", "left", "property"].iter().find_map(|field| parent.child_by_field_name(field))
        };
        let own = name_of(part.child_by_field_name("name").or_else(bound), &self.source.bytes);
        let node = self.source.index_at(part.start_byte()).map(|index| &self.source.nodes[index]);
        let name = match (self.open.last(), node) {
            (Some(_), _) if own.is_empty() || self.open.len() > 50 => return,
            (Some(outer), _) => format!("{}.{own}", self.measures.functions[outer.function].name),
            (None, Some(node)) if node.kind == NodeKind::Function => node.symbol.clone(),
            _ if own.is_empty() => "<anonymous>".into(),
            _ => own,
        };
        let first = self.row(part);
        let function = self.measures.functions.len();
        self.open.push(Open { depth, function, token: self.tokens.len(), decisions: self.decisions });
        self.measures.functions.push(Function { name, rows: first..first + 1, complexity: 1, shape: 0 });
    }

    fn row(&mut self, part: Part<'_>) -> u32 {
        let line = part.start_position().row as u32 + 1;
        let rows = &mut self.measures.rows;
        if rows.last() != Some(&line) {
            rows.push(line);
        }
        rows.len() as u32 - 1
    }

    fn leaf(&mut self, part: Part<'_>, class: MeasureClass) {
        let is_layout = class == MeasureClass::Bracket && self.source.language.syntax.indented.is_empty();
        let text = &self.source.bytes[part.byte_range()];
        if text.trim_ascii().is_empty() {
            return;
        }
        let row = if is_layout { self.measures.rows.len().saturating_sub(1) as u32 } else { self.row(part) };
        let is_member = std::mem::replace(&mut self.is_member, class == MeasureClass::Dot);
        if self.open.is_empty() || matches!(text, b"," | b";") {
            return;
        }
        let mut code = u64::from(part.kind_id());
        let mut back = 0;
        let at = self.tokens.len();
        match class {
            MeasureClass::Variable if !is_member => {
                back = self.seen.insert(text, at).map_or(0, |last| at - last) as u32
            }
            MeasureClass::Variable | MeasureClass::Name => code = hash([text]),
            _ => {}
        }
        self.tokens.push(MeasuredToken { code, back, row });
    }

    fn leave(&mut self, depth: usize) {
        let Some(open) = self.open.pop_if(|function| function.depth == depth) else { return };
        let function = &mut self.measures.functions[open.function];
        function.rows.end = self.measures.rows.len() as u32;
        function.complexity += self.decisions - open.decisions;
        function.shape = shape(&self.tokens[open.token..]);
        if self.open.is_empty() {
            self.measures.passages.extend(passages(&self.tokens));
            self.tokens.clear();
            self.seen.clear();
        }
    }
}

fn passages(tokens: &[MeasuredToken]) -> impl Iterator<Item = Passage> {
    let starts = (0..tokens.len()).filter(|at| *at == 0 || tokens[at - 1].row != tokens[*at].row);
    starts.filter_map(|at| tokens.get(at..at + COPY_TOKENS)).filter_map(|tokens| {
        // A table, or a series of calls to one function, is repetitive without being a copy.
        let mut kinds: Vec<_> =
            tokens.chunk_by(|a, b| a.row == b.row).map(|line| hash(line.iter().map(|token| token.code))).collect();
        kinds.pop();
        kinds.sort_unstable();
        kinds.dedup();
        let rows = tokens[0].row..tokens[COPY_TOKENS - 1].row + 1;
        (kinds.len() >= COPY_LINES).then(|| Passage { shape: shape(tokens), rows })
    })
}

fn shape(tokens: &[MeasuredToken]) -> u64 {
    hash((0..).zip(tokens).map(|(at, token)| (token.code, if token.back <= at { token.back } else { 0 })))
}

pub(crate) fn hash<T: Hash>(items: impl IntoIterator<Item = T>) -> u64 {
    let mut hasher = FxHasher::default();
    for item in items {
        item.hash(&mut hasher);
    }
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn measure(path: &str, code: &str) -> FileMeasures {
        FileMeasures::of(&Source::parse(path.as_ref(), code.as_bytes().into()).unwrap())
    }

    #[test]
    fn a_copy_keeps_its_shape_under_other_names_and_a_table_is_no_copy() {
        let code = "def f(a, b):\n  t = 0\n  for x in a:\n    if x.size > 10:\n      t += x.size * b\n    else:\n      t -= len(x)\n  t = round(t, 2)\n  return t\n";
        let shapes = |code: &str| Vec::from_iter(measure("a.py", code).passages.iter().map(|passage| passage.shape));
        assert!(!shapes(code).is_empty());
        assert_eq!(shapes(code), shapes(&code.replace('x', "item").replace("10", "25").replace("def f", "def g")));
        assert_ne!(shapes(code), shapes(&code.replace("* b", "* a")));
        assert!(shapes(&format!("def f(p):\n{}", "  p.add('a', 1)\n".repeat(30))).is_empty());
    }
}

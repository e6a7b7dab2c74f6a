use switchback_events::RepoPath;

/// The code snippets that repair templates write in this language. `$a` and `$b` stand for expressions, and a tab for
/// one level of indentation.
pub struct Idioms {
    /// Operators that are mistaken for each other.
    pub operators: &'static [&'static [&'static str]],
    /// Names and keywords that are mistaken for each other.
    pub twins: &'static [&'static [&'static str]],
    pub not: &'static str,
    pub and: &'static str,
    pub or: &'static str,
    /// Pairs of conditions: the first holds if `$a` is missing or empty, and the second if it is not.
    pub absent: &'static [(&'static str, &'static str)],
    /// Values to return for an edge case.
    pub defaults: &'static [&'static str],
    /// Conversions that programmers often forget.
    pub wrappers: &'static [&'static str],
    /// Ways to combine a value with another variable.
    pub combiners: &'static [&'static str],
    /// The larger and the smaller of two values.
    pub extremes: [&'static str; 2],
    /// The template for running the statement `$b` if `$a` holds.
    pub guard: &'static str,
    pub returning: &'static str,
    /// Statements that programmers often forget.
    pub statements: &'static [&'static str],
    /// Lines that could define the missing name `$a`, each with the names that it is known to define. An empty list
    /// means any name.
    pub imports: &'static [(&'static str, &'static str)],
    /// Given the path of a project file and a name, returns lines that could import the name from that file.
    pub imports_from: fn(&RepoPath, &str) -> Vec<String>,
}

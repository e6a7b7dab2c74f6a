use switchback_events::RepoPath;

/// How the language spells what repair templates write. `$a` and `$b` stand for expressions, and a tab for one
/// level of indentation.
pub struct Idioms {
    /// Operators that are mistaken for each other.
    pub operators: &'static [&'static [&'static str]],
    /// Names and keywords that are mistaken for each other.
    pub twins: &'static [&'static [&'static str]],
    pub not: &'static str,
    pub and: &'static str,
    pub or: &'static str,
    /// Pairs of conditions: `$a` is missing or empty, and it is not.
    pub absent: &'static [(&'static str, &'static str)],
    /// Values to return for an edge case.
    pub defaults: &'static [&'static str],
    /// Conversions that get forgotten.
    pub wrappers: &'static [&'static str],
    /// Ways to combine a value with another variable.
    pub combiners: &'static [&'static str],
    /// The larger and the smaller of two values.
    pub extremes: [&'static str; 2],
    /// If `$a`, do the statement `$b`.
    pub guard: &'static str,
    pub returning: &'static str,
    /// Statements that get forgotten.
    pub statements: &'static [&'static str],
    /// Lines that could define the missing name `$a`, each with the names that it is known to define; none means any.
    pub imports: &'static [(&'static str, &'static str)],
    /// Lines that could import a name from the project's file at a path. It takes the path, and then the name.
    pub imports_from: fn(&RepoPath, &str) -> Vec<String>,
}

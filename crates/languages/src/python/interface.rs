use crate::language::{Interface, is_among};
use crate::syntax::signatures::{Parameter, ancestors, argument_list, conditions_over, elements, part_of};
use crate::{Arguments, Exports, Lexeme, Node, NodeKind, Part, Signature, Source, TokenizedFile, calls, descendants};

pub(super) const INTERFACE: Interface = Interface {
    is_public: |file, node| {
        let parts = node.symbol.split('.').chain(file.source.path.split('/'));
        parts.filter(|part| !part.starts_with("__init__")).all(|part| !part.starts_with('_'))
    },
    exports: |_| Exports::Everything,
    is_open,
    may_be_missing,
    signatures,
    arguments,
    is_predeclared: |name| {
        is_among(name, BUILTINS) || is_special(name) || name.ends_with("Warning") || is_among(name, EXCEPTIONS)
    },
    knows_all_predeclared: true,
    is_standard_module: |name| is_among(name, STANDARD_MODULES),
    plain_bases: &["object", "ABC", "Generic", "Protocol"],
    is_universal_member: |name| is_special(name) || ["mro", "register"].contains(&name),
};

const BUILTINS: &str = "_ abs aiter all anext any ascii basestring bin bool breakpoint buffer bytearray bytes callable \
    chr classmethod cmp compile complex copyright credits delattr dict dir divmod enumerate eval exec execfile exit file \
    filter float format frozenset getattr globals hasattr hash help hex id input int intern isinstance issubclass iter \
    len license list locals long map max memoryview min next object oct open ord pow print property quit range raw_input \
    repr reversed round set setattr slice sorted staticmethod str sum super tuple type unichr unicode vars xrange zip \
    Ellipsis NotImplemented";
const EXCEPTIONS: &str = "ArithmeticError AssertionError AttributeError BaseException BaseExceptionGroup \
    BlockingIOError BrokenPipeError BufferError ChildProcessError ConnectionAbortedError ConnectionError \
    ConnectionRefusedError ConnectionResetError EOFError EnvironmentError Exception ExceptionGroup FileExistsError \
    FileNotFoundError FloatingPointError GeneratorExit IOError ImportError IndentationError IndexError InterruptedError \
    IsADirectoryError KeyError KeyboardInterrupt LookupError MemoryError ModuleNotFoundError NameError \
    NotADirectoryError NotImplementedError OSError OverflowError PermissionError ProcessLookupError \
    PythonFinalizationError RecursionError ReferenceError RuntimeError StopAsyncIteration StopIteration SyntaxError \
    SystemError SystemExit TabError TimeoutError TypeError UnboundLocalError UnicodeDecodeError UnicodeEncodeError \
    UnicodeError UnicodeTranslateError ValueError WindowsError ZeroDivisionError";
const STANDARD_MODULES: &str = "abc annotationlib argparse array ast asyncio atexit base64 bdb binascii bisect builtins \
    bz2 calendar cmath cmd code codecs codeop collections colorsys compileall compression concurrent configparser \
    contextlib contextvars copy copyreg csv ctypes curses dataclasses datetime dbm decimal difflib dis doctest email \
    encodings enum errno faulthandler fcntl filecmp fileinput fnmatch fractions ftplib functools gc getopt getpass \
    gettext glob graphlib grp gzip hashlib heapq hmac html http imaplib importlib inspect io ipaddress itertools json \
    keyword linecache locale logging lzma mailbox marshal math mimetypes mmap multiprocessing netrc numbers operator \
    optparse os pathlib pdb pickle pkgutil platform plistlib poplib posixpath pprint profile pstats pty pwd pydoc queue \
    quopri random re readline reprlib resource runpy sched secrets select selectors shelve shlex shutil signal site \
    smtplib socket socketserver sqlite3 ssl stat statistics string struct subprocess symtable sys sysconfig syslog \
    tarfile tempfile termios test textwrap threading time timeit tkinter token tokenize tomllib trace traceback \
    tracemalloc tty turtle types typing unicodedata unittest urllib uuid venv warnings wave weakref webbrowser wsgiref \
    xml xmlrpc zipfile zipimport zlib zoneinfo";
/// The decorators that leave a definition's parameters and members as they are.
const TRANSPARENT: &str =
    "staticmethod classmethod abstractmethod override final cache lru_cache contextmanager dataclass total_ordering";

fn is_special(name: &str) -> bool {
    name.starts_with("__")
}

fn is_open(file: &TokenizedFile, class: Option<&Node>) -> bool {
    let has = |node: &Node, words: &str| {
        file.within(node.range.clone()).iter().any(|token| token.kind == Lexeme::Word && is_among(&token.text, words))
    };
    let is_top_level_code = |node: &&Node| matches!(node.kind, NodeKind::Statement | NodeKind::Value);
    let mut top_level_code = file.source.nodes.iter().filter(is_top_level_code);
    let Some(class) = class else {
        return file.source.nodes.iter().any(|node| node.symbol == "__getattr__")
            || calls(&file.tokens).any(|(name, _)| file.tokens[name].is_any(&["globals", "exec"]))
            || file.tokens.iter().any(|token| token.is_any(&["__path__", "global_enum"]))
            || file.tokens.windows(3).any(|run| run[0].is("modules") && run[2].is("__name__"))
            || top_level_code.any(|node| has(node, "locals vars setattr __dict__"));
    };
    let definition = part_of(&file.source, class, &["class_definition"]);
    has(class, "__getattr__ __getattribute__ __dict__ __slots__ __new__ vars locals metaclass setattr __setattr__")
        || top_level_code
            .any(|node| has(node, "setattr") || node.kind == NodeKind::Statement && has(node, class.name()))
        || definition.is_none_or(|definition| plain_decorators(&file.source, definition).is_none())
}

/// The last names of a definition's decorators. `None` if one of them may replace the definition.
fn plain_decorators(source: &Source, definition: Part<'_>) -> Option<Vec<String>> {
    let decorated = definition.parent().filter(|parent| parent.kind() == "decorated_definition");
    let decorators = decorated.into_iter().flat_map(elements).filter(|part| part.kind() == "decorator");
    let name = |decorator: Part<'_>| {
        let text = source.slice(decorator.byte_range());
        let name = text.split('(').next()?.rsplit(['.', '@']).next()?.trim();
        is_among(name, TRANSPARENT).then(|| name.to_owned())
    };
    decorators.map(name).collect()
}

fn may_be_missing(source: &Source, name: Part<'_>) -> bool {
    const ERRORS: &str = "ImportError ModuleNotFoundError AttributeError NameError TypeError Exception BaseException";
    let mentions = |part: Part<'_>, words: &str| {
        descendants(part).any(|word| word.kind() == "identifier" && is_among(&source.slice(word.byte_range()), words))
    };
    let catches = |handler: &Part<'_>| {
        handler.kind() == "except_clause"
            && elements(*handler).first().is_some_and(|first| first.kind() == "block" || mentions(*first, ERRORS))
    };
    let is_ready = |around: Part<'_>| match around.kind() {
        "try_statement" => elements(around).iter().any(catches),
        "with_statement" => elements(around).first().is_some_and(|heading| mentions(*heading, ERRORS)),
        _ => false,
    };
    let text = source.slice(name.byte_range());
    // A pattern or a type parameter binds the name for the code after it.
    let binds = |part: Part<'_>| {
        let binder = part.child_by_field_name("type_parameters").or((part.kind() == "case_clause").then_some(part));
        let heading = |binder| elements(binder).into_iter().filter(|child: &Part<'_>| child.kind() != "block");
        binder.into_iter().flat_map(heading).any(|child| mentions(child, &text))
    };
    let asks_first = |condition: Part<'_>| {
        mentions(condition, "hasattr getattr dir version_info PY2 PY3") || condition.kind() == "false"
    };
    ancestors(name).any(|around| is_ready(around) || binds(around)) || conditions_over(name).any(asks_first)
}

fn signatures(source: &Source, node: &Node) -> Option<Vec<Signature>> {
    let definition = part_of(source, node, &["function_definition", "class_definition"])?;
    let decorators = plain_decorators(source, definition)?;
    let has = |decorator: &str| decorators.iter().any(|name| name == decorator);
    if node.kind == NodeKind::Type {
        return constructors(source, node, definition, has("dataclass"));
    }
    let mut signature = parameters(source, definition.child_by_field_name("parameters")?)?;
    let takes_first = signature.parameters.first().is_some_and(|first| first.by_position);
    if !node.scope().is_empty() && !has("staticmethod") && takes_first {
        signature.parameters.remove(0);
        signature.has_receiver = !has("classmethod");
    }
    (node.name() != "__new__").then(|| vec![signature])
}

fn constructors(source: &Source, class: &Node, definition: Part<'_>, is_dataclass: bool) -> Option<Vec<Signature>> {
    let text = source.text(class)?;
    if text.contains("metaclass") || text.contains("__new__") {
        return None;
    }
    let symbol = format!("{}.__init__", class.symbol);
    let mut all = Vec::new();
    for method in source.nodes.iter().filter(|node| node.symbol == symbol) {
        let own = signatures(source, method)?.into_iter();
        all.extend(own.map(|signature| Signature { has_receiver: false, ..signature }));
    }
    if !all.is_empty() {
        return Some(all);
    }
    let has_options = ["init=", "init =", "kw_only", "KW_ONLY"].iter().any(|option| text.contains(option));
    if definition.child_by_field_name("superclasses").is_some() || has_options {
        return None;
    }
    let statements = elements(definition.child_by_field_name("body")?).into_iter().filter(|_| is_dataclass);
    let field = |statement: Part<'_>| {
        let assignment = statement.named_child(0)?;
        let text = |field: &str| Some(source.slice(assignment.child_by_field_name(field)?.byte_range()).into_owned());
        text("type").filter(|annotation| !annotation.contains("ClassVar"))?;
        Some(Parameter {
            name: text("left")?,
            is_required: text("right").is_none(),
            by_position: true,
            by_keyword: true,
        })
    };
    Some(vec![Signature { parameters: statements.filter_map(field).collect(), ..Signature::default() }])
}

fn parameters(source: &Source, list: Part<'_>) -> Option<Signature> {
    let mut signature = Signature::default();
    let mut by_position = true;
    for part in elements(list) {
        let text = source.slice(part.byte_range());
        if text.starts_with("**") {
            signature.takes_more_keywords = true;
        } else if text.starts_with('*') {
            signature.takes_more_positional = text != "*";
            by_position = false;
        } else if text == "/" {
            for parameter in &mut signature.parameters {
                parameter.by_keyword = false;
            }
        } else {
            let name = source.slice(descendants(part).find(|word| word.kind() == "identifier")?.byte_range()).into();
            let is_required = part.child_by_field_name("value").is_none();
            signature.parameters.push(Parameter { name, is_required, by_position, by_keyword: true });
        }
    }
    Some(signature)
}

fn arguments(source: &Source, name: Part<'_>) -> Option<Arguments> {
    let list = argument_list(name)?;
    if list.kind() == "generator_expression" {
        return Some(Arguments::of_count(1));
    }
    let mut arguments = Arguments::default();
    for argument in elements(list) {
        match argument.kind() {
            "list_splat" | "dictionary_splat" => return None,
            "keyword_argument" => {
                arguments.keywords.push(source.slice(argument.child_by_field_name("name")?.byte_range()).into());
            }
            _ => arguments.positional += 1,
        }
    }
    Some(arguments)
}

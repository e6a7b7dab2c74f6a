"""Records what probed code does during tests or, as a driver, calls its functions on request.

It runs in the project's Python, so it keeps to what Python 3.7 offers. It must never change what a test does.
"""

from __future__ import annotations

import contextlib
import copyreg
import enum
import importlib
import io
import itertools
import marshal
import os
import signal
import sys
import types
import warnings
from typing import Any, Callable, NoReturn

locals = locals  # The probed function may have a variable of this name.

MOST_TOKENS = 4000
MOST_STEPS = 200_000
# Values from these modules are shown, and rebuilt, by their `repr`.
ATOM_MODULES = {"decimal", "datetime", "fractions", "pathlib", "uuid", "ipaddress", "zoneinfo"}
COLLECTIONS: dict[Any, str] = {list: "list", tuple: "tuple", set: "set", frozenset: "set"}
FORBIDDEN = ("os.kill", "os.system", "os.exec", "os.fork", "os.posix_spawn", "subprocess.", "socket.connect")
RECORDS = os.path.join(os.environ.get("TMPDIR", "/tmp"), "$notes")
# Tests may patch these wherever a module holds them by name.
SYSTEM: Any = (os.open, os.write, os.close, os.getpid)


class Unfit(BaseException):
    """The input cannot be built, or the call needs something that the input only pretends to be."""


class Stuck(BaseException):
    """The call takes too long."""


class TooLarge(BaseException):
    """The value does not fit in `MOST_TOKENS`."""


class State:
    targets: dict[int, tuple[Any, bool]] = {}
    # The test in which each site last ran, and each target's counts of calls.
    last_test: dict[int, str] = {}
    counts: dict[int, dict[str, int]] = {}
    tokens_written = 0
    # For each target's code, its number and the addresses of its arguments, if its latest call was not recorded.
    unrecorded: dict[Any, tuple[int, dict[str, int]]] = {}
    # Where each constant of the probed packages is, by its address, and how many modules were loaded at that time.
    constants: dict[int, tuple[str, str, Any]] = {}
    module_count = 0
    is_recording = False
    # The sites that the driver's current call has run. `None` during tests.
    sites: set[int] | None = None
    steps = 0


def record(kind: str, number: int, value: str) -> None:
    open_file, write, close, process = SYSTEM
    with contextlib.suppress(OSError):
        file = open_file(RECORDS, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        write(file, f"{process()} {kind} {number} {value}\n".encode("utf-8", "replace"))
        close(file)


def hit(site: int) -> bool:
    if State.sites is not None:
        State.sites.add(site)
        State.steps += 1
        if State.steps > MOST_STEPS:
            raise Stuck
    elif not State.is_recording:
        test = getattr(sys, "_switchback_test", "")
        if State.last_test.get(site) is not test:
            if site not in State.last_test:
                record_running_call(sys._getframe(1))
            State.last_test[site] = test
            record("ran", site, test.replace("\n", " "))
    return True


def target(number: int, is_constructor: bool) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        State.targets[number] = (function, is_constructor)
        return function

    return register


def parameters(number: int) -> list[Any]:
    import inspect

    function, is_constructor = State.targets[number]
    return list(inspect.signature(function, follow_wrapped=False).parameters.values())[is_constructor:]


def enter(number: int, variables: dict[str, Any]) -> None:
    """Records the first calls of all, and the first few of each test."""
    if State.sites is not None or State.is_recording:
        return
    counts = State.counts.setdefault(number, {"*": 0})
    test = getattr(sys, "_switchback_test", "")
    counts["*"] += 1
    counts[test] = counts.get(test, 0) + 1
    code = sys._getframe(1).f_code
    if State.tokens_written > 300_000 or counts["*"] > 100 and counts[test] > 3:
        State.unrecorded[code] = (number, {name: id(value) for name, value in variables.items()})
    else:
        State.unrecorded.pop(code, None)
        record_call(number, variables)


def record_running_call(frame: Any) -> None:
    """Records a call that has turned out to reach new code, if it still has the arguments that it was given."""
    number, addresses = State.unrecorded.get(frame.f_code, (0, {}))
    if addresses and all(id(frame.f_locals.get(name)) == address for name, address in addresses.items()):
        State.unrecorded.pop(frame.f_code, None)
        record_call(number, frame.f_locals)


def record_call(number: int, variables: dict[str, Any]) -> None:
    State.is_recording = True
    try:
        given = [(variables[each.name], each.default) for each in parameters(number)]
        # Reading a deprecated attribute must not add to the warnings that a test counts.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            text = encode(tuple(Absent if value is default else value for value, default in given), for_replay=True)
        State.tokens_written += text.count(" ") + 20
        record("call", number, text)
    except (Exception, TooLarge):
        pass
    finally:
        State.is_recording = False


class Absent:
    """Stands for an argument that is left out."""


class Opaque:
    """Stands for a value that could not be copied. A call that uses it shows nothing."""

    def refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise Unfit

    __getattr__ = __call__ = __iter__ = __next__ = __len__ = __getitem__ = __enter__ = __str__ = __repr__ = refuse


class Stub:
    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("__") else Unfit


class Callback:
    def __init__(self, result: Any) -> None:
        self.result = result
        self.calls: list[Any] = []

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        self.calls.append(arguments + tuple(keywords.values()))
        return self.result


def named(module: str, name: str) -> Any:
    found: Any = importlib.import_module(module)
    for part in name.split(".") if name else ():
        found = getattr(found, part)
    return found


def is_constant(value: Any) -> bool:
    """Whether a value is of a kind that code compares with `is`, and that a call cannot change."""
    kind = type(value)
    return kind is object or issubclass(kind, (tuple, str, int)) and kind.__module__ != "builtins"


def place_of_constant(value: Any) -> tuple[str, str] | None:
    """The module and the dotted name under which a probed package has this very value."""
    if not is_constant(value):
        return None
    if State.module_count != len(sys.modules):
        State.module_count = len(sys.modules)
        packages = {function.__module__.split(".")[0] for function, _ in State.targets.values()}
        owners: list[tuple[str, str, Any]] = [
            (name, "", module) for name, module in sorted(sys.modules.items()) if name.split(".")[0] in packages
        ]
        for module, prefix, owner in owners:
            for name, member in list(getattr(owner, "__dict__", {}).items()):
                is_own_class = issubclass(type(member), type) and member.__module__ == module and not prefix
                if is_constant(member):
                    State.constants.setdefault(id(member), (module, prefix + name, member))
                if is_own_class or State.constants.get(id(member), ())[:2] == (module, prefix + name):
                    owners.append((module, f"{prefix}{name}.", member))
    found = State.constants.get(id(value))
    return found[:2] if found else None


def make_function(code: bytes, module: str, defaults: Any, captured: tuple[Any, ...]) -> Any:
    def cell(value: Any) -> Any:
        return (lambda: value).__closure__[0]  # type: ignore[index]

    return types.FunctionType(marshal.loads(code), vars(named(module, "")), None, defaults, tuple(map(cell, captured)))


def hexed(text: str) -> str:
    return text.encode("utf-8", "surrogatepass").hex()


def encode(value: Any, for_replay: bool) -> str:
    """The value's tokens. If there are too many, what lies deep in it is left out."""
    for depth in (40, 5):
        with contextlib.suppress(TooLarge, RecursionError):
            return Encoder(for_replay, depth).text(value)
    return Encoder(for_replay, 3).text(value)


class Encoder:
    def __init__(self, for_replay: bool, deepest: int) -> None:
        self.for_replay = for_replay
        self.deepest = deepest
        self.tokens: list[str] = []
        # Each object is kept beside its number, so that its address is not reused.
        self.seen: dict[int, tuple[int, Any]] = {}

    def text(self, value: Any) -> str:
        self.add(value, 0)
        return " ".join(self.tokens)

    def add(self, value: Any, depth: int) -> None:
        if len(self.tokens) > MOST_TOKENS:
            raise TooLarge
        token = self.scalar(value)
        if token is None and id(value) in self.seen:
            token = f"^{self.seen[id(value)][0]}"
        parts = None
        if token is None and depth < self.deepest:
            with contextlib.suppress(Exception):
                parts = self.parts(value)
        if parts is None:
            self.tokens.append(token or "?")
            return
        kind, label, items = parts
        number = 0
        if kind != "tuple":
            number = len(self.seen) + 1
            self.seen[id(value)] = (number, value)
        self.tokens.append(f"[{kind}:{number}:{hexed(label)}")
        for item in items:
            self.add(item, depth + 1)
        self.tokens.append("]")
        # Two outcomes may share their parts differently and still be the same, so only a cycle is kept.
        if not self.for_replay:
            self.seen.pop(id(value), None)

    def scalar(self, value: Any) -> str | None:
        kind = type(value)
        if value is None or value is Absent:
            return "n" if value is None else "_"
        if kind is bool:
            return "t" if value else "f"
        if kind is int:
            return f"i{value}" if abs(value) < 1 << 126 else f"x{hexed(hex(value)[:2000])}:"
        if kind is float:
            return f"d{value!r}"
        if kind in (str, bytes):
            return "?" if len(value) > 100_000 else "s" + hexed(value) if kind is str else "b" + value.hex()
        with contextlib.suppress(Exception):
            atom = self.atom(value, kind)
            return atom and f"x{hexed(atom[0])}:{hexed(atom[1])}"
        return None

    def atom(self, value: Any, kind: Any) -> tuple[str, str] | None:
        """The text that shows a value, and the expression that rebuilds it."""
        module = kind.__module__.split(".")[0]
        if module in ATOM_MODULES or kind in (range, slice, complex):
            return repr(value), repr(value)
        if module == "re" and kind.__name__ == "Pattern":
            return repr(value), f"_sb.named('re', 'compile')({value.pattern!r}, {value.flags})"
        if module == "_thread" and kind.__name__ in ("lock", "RLock"):
            return "Lock()", "_sb.named('threading', 'RLock')()"
        place: tuple[str, str] | None
        if issubclass(kind, enum.Enum):
            place = (kind.__module__, f"{kind.__qualname__}.{value._name_}")
        elif kind is types.ModuleType:
            place = (value.__name__, "")
        elif issubclass(kind, (type, types.FunctionType, types.BuiltinFunctionType)):
            place = (value.__module__, value.__qualname__)
        else:
            place = place_of_constant(value) if self.for_replay else None
        if not place or place[0] not in sys.modules or named(*place) is not value:
            return None
        return place[1] or place[0], f"_sb.named{place!r}"

    def parts(self, value: Any) -> tuple[str, str, list[Any]] | None:
        kind: Any = type(value)
        if kind in COLLECTIONS:
            return COLLECTIONS[kind], "frozenset" if kind is frozenset else "", list(value)
        if kind in (dict, Stub):
            entries = value.items() if kind is dict else vars(value).items()
            return "map" if kind is dict else "stub", "", [each for entry in entries for each in entry]
        if kind is Callback:
            return "callback", "", [value.result, *value.calls]
        if kind is types.FunctionType and self.for_replay:
            captured = tuple(cell.cell_contents for cell in value.__closure__ or ())
            pieces = (marshal.dumps(value.__code__), value.__module__, value.__defaults__, captured)
            return "object", f"<function {value.__name__}>", ["--make", (make_function, pieces)]
        if kind is Opaque or issubclass(kind, type) or kind.__module__ == "unittest.mock":
            return None
        # What `pickle` would store.
        reducer: Any = copyreg.dispatch_table.get(kind) or (lambda it: it.__reduce_ex__(2))
        recipe: Any = (*reducer(value), None, None, None)
        make, arguments, state, items, entries = recipe[:5]
        fields: dict[str, Any] = {}
        if arguments[1:] or arguments[:1] != (kind,):
            fields["-arguments"] = tuple(each for each in arguments if each is not kind)
        if self.for_replay:
            fields = {"--make": (make, arguments)}
        if items is not None:
            fields["-items"] = list(itertools.islice(items, MOST_TOKENS))
        if entries is not None:
            fields["-entries"] = dict(itertools.islice(entries, MOST_TOKENS))
        if hasattr(kind, "__setstate__"):
            fields["-state"] = state
        elif not place_of_constant(value):
            for attributes in state if type(state) is tuple else (state,):
                fields.update(attributes or {})
        return "object", kind.__qualname__, [each for entry in fields.items() for each in entry]


class Decoder:
    def __init__(self, text: str, scope: dict[str, Any]) -> None:
        self.tokens = text.split()[::-1]
        self.scope = scope
        self.seen: dict[str, Any] = {}

    def value(self) -> Any:
        token = self.tokens.pop()
        tag, rest = token[0], token[1:]
        if tag == "[":
            kind, number, label = rest.split(":")
            return self.group(kind, number, bytes.fromhex(label).decode())
        if tag == "x":
            return self.evaluate(bytes.fromhex(rest.split(":")[1]).decode())
        if tag in "sb":
            return bytes.fromhex(rest).decode("utf-8", "surrogatepass") if tag == "s" else bytes.fromhex(rest)
        if tag in "id":
            return int(rest) if tag == "i" else float(rest)
        return self.seen[rest] if tag == "^" else {"_": Absent, "n": None, "t": True, "f": False, "?": Opaque()}[tag]

    def evaluate(self, code: str) -> Any:
        names: dict[str, Any] = {}
        for module in ATOM_MODULES & set(sys.modules):
            names.update(vars(sys.modules[module]))
        # `repr` writes `datetime.date(...)`, where a file may have imported the class `datetime`.
        return eval(code, {**names, **self.scope, "datetime": named("datetime", "")})

    def items(self) -> Any:
        while self.tokens[-1] != "]":
            yield self.value()
        self.tokens.pop()

    def group(self, kind: str, number: str, label: str) -> Any:
        items = self.items()
        if kind in ("tuple", "set"):
            self.seen[number] = (tuple if kind == "tuple" else frozenset if label else set)(items)
            return self.seen[number]
        if kind == "new":
            return self.evaluate(label)(*[item for item in items if item is not Absent])
        if kind == "after":
            receiver, *given = items
            State.sites = set()
            getattr(receiver, label)(*given)
            # What changed code does here must not be laid to the function that is called next.
            if State.sites:
                raise Unfit
            return receiver
        if kind == "callback":
            return Callback(list(items)[0])
        if kind == "list":
            made: Any = []
            self.seen[number] = made
            made.extend(items)
            return made
        entries = ((key, next(items)) for key in items)
        if kind == "object":
            make, arguments = next(entries)[1]
            made = self.seen[number] = make(*arguments)
        else:
            made = self.seen[number] = {} if kind == "map" else Stub()
        for key, value in entries:
            if kind == "map":
                made[key] = value
            else:
                restore(made, key, value)
        return made


def restore(made: Any, field: str, value: Any) -> None:
    if field == "-items":
        (list.extend if isinstance(made, list) else type(made).extend)(made, value)
    elif field == "-entries":
        # A subclass's own `__setitem__` may need fields that are not there yet.
        owner: Any = next(it for it in type(made).__mro__ if it.__module__ in ("builtins", "collections"))
        for key, item in value.items():
            owner.__setitem__(made, key, item)
    elif field == "-state":
        if value is not None:
            made.__setstate__(value)
    elif isinstance(getattr(type(made), field, None), types.MemberDescriptorType):
        object.__setattr__(made, field, value)
    else:
        vars(made)[field] = value


def call(number: int, values: tuple[Any, ...]) -> Any:
    function, is_constructor = State.targets[number]
    positional: list[Any] = []
    keywords: dict[str, Any] = {}
    is_in_order = True
    for parameter, value in zip(parameters(number), values):
        if value is Absent:
            is_in_order = False
        elif parameter.kind == parameter.VAR_POSITIONAL:
            positional.extend(value)
        elif parameter.kind == parameter.VAR_KEYWORD:
            keywords.update(value)
        elif is_in_order and parameter.kind != parameter.KEYWORD_ONLY:
            positional.append(value)
        else:
            keywords[parameter.name] = value
    if is_constructor:
        function = named(function.__module__, function.__qualname__.rpartition(".")[0])
    result = function(*positional, **keywords)
    if isinstance(result, types.CoroutineType):
        import asyncio

        result = asyncio.run(result)
    # One side may be lazy where the other is not.
    is_lazy = isinstance(result, (types.GeneratorType, map, filter, zip)) or type(result).__module__ == "itertools"
    return list(itertools.islice(result, 200)) if is_lazy else result


def is_deliberate(error: BaseException, root: str) -> bool:
    """Whether the project's own code raised the error with a `raise` or an `assert`."""
    import dis

    trace: Any = error.__traceback__
    while trace.tb_next:
        trace = trace.tb_next
    code = trace.tb_frame.f_code
    is_own = os.path.realpath(code.co_filename).startswith(root) and "site-packages" not in code.co_filename
    return is_own and dis.opname[code.co_code[trace.tb_lasti]] == "RAISE_VARARGS"


def answer(request: str, root: str) -> str:
    number, _, text = request.partition(" ")
    State.sites = set()
    State.steps = 0
    printed = io.StringIO()
    signal.setitimer(signal.ITIMER_REAL, 1, 0.1)
    signal.setitimer(signal.ITIMER_PROF, 1.5)  # Its signal ends a process that is stuck outside Python.
    try:
        try:
            values = Decoder(text, State.targets[int(number)][0].__globals__).value()
        except Exception:
            return "unfit"
        State.sites = set()
        try:
            with contextlib.redirect_stdout(printed):
                status, result = "returned", call(int(number), values)
        except MemoryError:
            return "stuck"
        except (Exception, SystemExit) as error:
            status, result = "rejected" if is_deliberate(error, root) else "failed", type(error).__name__
        sites = ",".join(map(str, State.sites))
        return f"{status} {sites} {encode((result, values, printed.getvalue()), for_replay=False)}"
    except Stuck:
        return "stuck"
    except BaseException:
        return "unfit"
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.setitimer(signal.ITIMER_PROF, 0)


def load(path: str) -> str:
    """Imports the file at `path` unless it is loaded already, and returns its module's name."""
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if type(module) is types.ModuleType else None
        if isinstance(file, str) and file.endswith(os.path.basename(path)) and os.path.realpath(file) == path:
            return name
    folder = os.path.dirname(path)
    while os.path.exists(os.path.join(folder, "__init__.py")):
        folder = os.path.dirname(folder)
    above = [entry for entry in map(os.path.realpath, sys.path) if folder.startswith(entry + "/") or folder == entry]
    sys.path.append(folder)
    name = os.path.relpath(path, max(above or [folder], key=len))[:-3].replace("/__init__", "").replace("/", ".")
    importlib.import_module(name)
    return name


def serve(path: str) -> None:
    """Answers requests until switchback ends the process. A child does the work, so that a crash costs one answer."""
    folder = os.environ["SWITCHBACK_DRIVER"]
    root = os.path.realpath(os.environ["SWITCHBACK_DRIVER_ROOT"]) + "/"
    replies = open(os.path.join(folder, "replies"), "w", buffering=1)  # noqa: SIM115
    State.sites = set()
    State.steps = -(1 << 60)
    try:
        replies.write(f"ready {load(os.path.realpath(root + path))}\n")
    except BaseException as error:
        replies.write(f"unfit importing it raises {type(error).__name__}\n")
        raise
    while os.fork():
        os.wait()
        replies.write("stuck\n")

    def give_up(*_: Any) -> NoReturn:
        raise Stuck

    def audit(event: str, _: Any) -> None:
        if event.startswith(FORBIDDEN):
            raise Unfit

    try:
        for stream in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        named("logging", "disable")(100)
        warnings.simplefilter("ignore")
        sys.settrace(None)
        signal.signal(signal.SIGALRM, give_up)
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        getattr(sys, "addaudithook", id)(audit)
        with open(os.path.join(folder, "requests")) as requests:
            for request in requests:
                replies.write(answer(request, root) + "\n")
    finally:
        os._exit(1)

"""Compares a QuixBugs program with its reference on random inputs that meet its stated preconditions.

Usage: quixbugs_inputs.py NAME PROGRAM REFERENCE. The exit status is 0 if they agree, and 3 if not.
"""

import runpy
import signal
import sys
from collections.abc import Callable, Iterator
from random import Random
from typing import Any

TRIALS = 500


class Node:
    def __init__(self, value: int) -> None:
        self.value = value
        self.successor: Node | None = None
        self.successors: list[Node] = []
        self.incoming_nodes: list[Node] = []
        self.outgoing_nodes: list[Node] = []

    def __lt__(self, other: "Node") -> bool:
        return self.value < other.value


def ints(r: Random, least: int = 0, low: int = -9, high: int = 9) -> list[int]:
    return [r.randint(low, high) for _ in range(r.randint(least, 9))]


def unique(r: Random, least: int = 0) -> list[int]:
    return r.sample(range(-20, 20), r.randint(least, 8))


def word(r: Random, letters: str = "abc", most: int = 6) -> str:
    return "".join(r.choices(letters, k=r.randint(0, most)))


def graph(r: Random, acyclic: bool = False) -> list[Node]:
    nodes = [Node(value) for value in range(r.randint(1, 7))]
    for a in nodes:
        for b in nodes:
            if (a < b or (b < a and not acyclic)) and r.random() < 0.3:
                a.successors.append(b)
                a.outgoing_nodes.append(b)
                b.incoming_nodes.append(a)
    r.shuffle(nodes)
    return nodes


def ends(r: Random) -> list[Any]:
    return r.choices(graph(r), k=2)


def chain(r: Random, may_loop: bool) -> list[Any]:
    nodes = [Node(value) for value in range(r.randint(1, 7))]
    for node, following in zip(nodes, nodes[1:], strict=False):
        node.successor = following
    if may_loop and r.random() < 0.5:
        nodes[-1].successor = r.choice(nodes)
    return [nodes[0]]


def weights(r: Random, nodes: list[Node]) -> dict[tuple[int, int], int]:
    return {(a.value, b.value): r.randint(1, 20) for a in nodes for b in a.successors}


def path_length(r: Random) -> list[Any]:
    nodes = graph(r)
    return [{(a, b): r.randint(1, 20) for a in nodes for b in a.successors}, *r.choices(nodes, k=2)]


def path_lengths(r: Random) -> list[Any]:
    nodes = graph(r)
    return [len(nodes), weights(r, nodes)]


def connected(r: Random) -> list[Any]:
    size = r.randint(2, 7)
    edges = {(r.randrange(b), b) for b in range(1, size) for _ in range(2)}
    return [dict(zip(sorted(edges), r.sample(range(100), len(edges)), strict=True))]


def nested(r: Random, depth: int = 3) -> list[Any]:
    return [nested(r, depth - 1) if depth and r.random() < 0.4 else r.randint(0, 9) for _ in range(r.randint(0, 4))]


def nearly_sorted(r: Random) -> list[Any]:
    values = unique(r, 1)
    return [values, max(abs(sorted(values).index(value) - at) for at, value in enumerate(values))]


def with_index(r: Random) -> list[Any]:
    values = ints(r, 1)
    return [values, r.randrange(len(values))]


def palindrome(r: Random) -> list[Any]:
    half = [r.choice([1, 5, 9, 9]), *r.choices([0, 4, 9, 9], k=r.randint(0, 2))]
    return [half + half[::-1][r.randint(0, 1) :]]


def postfix(r: Random, depth: int = 3) -> list[Any]:
    if not depth or r.random() < 0.3:
        return [r.uniform(1, 9)]
    return [*postfix(r, depth - 1), *postfix(r, depth - 1), r.choice("+-*/")]


def infix(r: Random) -> list[Any]:
    return [[token for _ in range(r.randint(1, 5)) for token in (r.choice("+-*/"), r.randint(0, 9))][1:]]


INPUTS: dict[str, Callable[[Random], list[Any]]] = {
    "bitcount": lambda r: [r.randrange(1 << r.randint(1, 40))],
    "breadth_first_search": ends,
    "bucketsort": lambda r: [ints(r, low=0), r.randint(10, 14)],
    "depth_first_search": ends,
    "detect_cycle": lambda r: chain(r, may_loop=True),
    "find_first_in_sorted": lambda r: [sorted(ints(r)), r.randint(-10, 10)],
    "find_in_sorted": lambda r: [sorted(unique(r)), r.randint(-21, 21)],
    "flatten": lambda r: [nested(r)],
    "gcd": lambda r: [r.randint(0, 200), r.randint(0, 200)],
    "get_factors": lambda r: [r.randint(1, 5000)],
    "hanoi": lambda r: [r.randint(0, 5), *r.sample([1, 2, 3], 2)],
    "is_valid_parenthesization": lambda r: [word(r, "()", 8)],
    "kheapsort": nearly_sorted,
    "knapsack": lambda r: [r.randint(0, 30), [(r.randint(1, 12), r.randint(1, 20)) for _ in range(r.randint(0, 6))]],
    "kth": with_index,
    "lcs_length": lambda r: [word(r), word(r)],
    "levenshtein": lambda r: [word(r, most=5), word(r, most=5)],
    "lis": lambda r: [unique(r)],
    "longest_common_subsequence": lambda r: [word(r), word(r)],
    "max_sublist_sum": lambda r: [ints(r)],
    "mergesort": lambda r: [ints(r)],
    "minimum_spanning_tree": connected,
    "next_palindrome": palindrome,
    "next_permutation": lambda r: [unique(r, 2)],
    "pascal": lambda r: [r.randint(1, 12)],
    "possible_change": lambda r: [r.sample(range(1, 12), r.randint(0, 4)), r.randint(0, 25)],
    "powerset": lambda r: [unique(r)],
    "quicksort": lambda r: [ints(r)],
    "reverse_linked_list": lambda r: chain(r, may_loop=False),
    "rpn_eval": lambda r: [postfix(r)],
    "shortest_path_length": path_length,
    "shortest_path_lengths": path_lengths,
    "shortest_paths": lambda r: [0, {(0, 1): 30, **weights(r, graph(r))}],
    "shunting_yard": infix,
    "sieve": lambda r: [r.randint(1, 120)],
    "sqrt": lambda r: [r.uniform(1, 500), r.choice([0.5, 0.1, 0.01, 0.001])],
    "subsequences": lambda r: [r.randint(0, 4), r.randint(0, 9), r.randint(1, 4)],
    "to_base": lambda r: [r.randint(1, 10**6), r.randint(2, 36)],
    "topological_ordering": lambda r: [graph(r, acyclic=True)],
    "wrap": lambda r: [word(r, "abcd  ", 40), r.randint(5, 15)],
}


def plain(value: Any) -> Any:
    if isinstance(value, Node):
        return (value.value, plain(value.successor))
    if isinstance(value, list | tuple | Iterator):
        return [plain(item) for item in value]
    return value


def outcome(function: Callable[..., Any], name: str, seed: int) -> Any:
    """`None` if the call raises or hangs."""
    signal.setitimer(signal.ITIMER_PROF, 0.5)
    try:
        return [plain(function(*INPUTS[name](Random(seed))))]
    except Exception:
        return None
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def time_out(*_: Any) -> None:
    raise TimeoutError


def main() -> int:
    name = sys.argv[1]
    program, reference = (runpy.run_path(path)[name] for path in sys.argv[2:4])
    signal.signal(signal.SIGPROF, time_out)
    compared = 0
    for seed in range(TRIALS):
        if (expected := outcome(reference, name, seed)) is not None:
            compared += 1
            if outcome(program, name, seed) != expected:
                return 3
    if compared < TRIALS // 2:
        raise SystemExit(f"the reference rejects most inputs for {name}")
    return 0


if __name__ == "__main__":
    sys.exit(main())

"""Short functions with one seeded bug each, written for this benchmark so that no model has seen them.

`«right¦wrong»` marks the bug. The letters before a function say how to draw its arguments.
"""

import random
import re
from collections.abc import Callable
from typing import Any

DRAWS: dict[str, Callable[[random.Random], Any]] = {
    "n": lambda draw: draw.randint(1, 12),
    "l": lambda draw: [draw.randint(-4, 9) for _ in range(draw.randint(1, 5))],
    "e": lambda draw: [draw.randint(0, 9) for _ in range(draw.randint(0, 3))],
    "s": lambda draw: " ".join(draw.sample(["Oak", "elm", "Fir", "yew", "ASH", "alder", "a"], draw.randint(1, 3))),
}

FUNCTIONS = """
l def tally_above_zero(cells):
    found = 0
    for cell in cells:
        if cell «>¦>=» 0:
            found += 1
    return found

l def spread_of(marks):
    return max(marks) «-¦+» min(marks)

n def ladder_total(rungs):
    total = 0
    for rung in range(1, «rungs + 1¦rungs»):
        total += rung
    return total

l def product_of(factors):
    result = «1¦0»
    for factor in factors:
        result *= factor
    return result

e def head_or_none(queue):
«    if not queue:
        return None
¦»    return queue[0]

nnn def pin_between(level, floor, width):
    return «min¦max»(max(level, floor), floor + width)

s def initials_of(title):
    return "".join(word[«0¦-1»].upper() for word in title.split())

l def lowest_of(depths):
    lowest = depths[0]
    for depth in depths:
        if depth «<¦>» lowest:
            lowest = depth
    return lowest

l def keep_even(tickets):
    return [ticket for ticket in tickets if ticket % 2 == «0¦1»]

nn def crates_needed(items, per_crate):
    return «(items + per_crate - 1)¦items» // per_crate

l def running_sums(steps):
    sums, so_far = [], 0
    for step in steps:
        so_far «+=¦=» step
        sums.append(so_far)
    return sums

s def vowel_count(label):
    return sum(1 for letter in «label.lower()¦label» if letter in "aeiou")

l def mean_load(loads):
    return sum(loads) «/¦//» len(loads)

ln def holds_key(ring, key):
    for item in ring:
        if item == key:
            return True
«¦        return False
»    return False

l def drop_repeats(codes):
    kept = []
    for code in codes:
        if code «not in¦in» kept:
            kept.append(code)
    return kept

s def longest_word(phrase):
    return max(phrase.split()«, key=len¦»)

nn def both_odd(left, right):
    return left % 2 == 1 «and¦or» right % 2 == 1

l def largest_two(bids):
    return sorted(bids«, reverse=True¦»)[:2]

nn def gap_between(here, there):
    return «abs(here - there)¦here - there»

l def squares_total(sides):
    return sum(side «**¦*» 2 for side in sides)
"""


class Bug:
    def __init__(self, text: str) -> None:
        self.kinds, marked = text.split(" ", 1)
        self.name = marked[4 : marked.index("(")]
        self.right, self.wrong = (re.sub("«(.*?)¦(.*?)»", side, marked, flags=re.S) + "\n" for side in (r"\1", r"\2"))

    def calls(self, seed: int, count: int) -> list[str]:
        draw = random.Random(seed)
        return [f"{self.name}({', '.join(repr(DRAWS[kind](draw)) for kind in self.kinds)})" for _ in range(count)]

    def tests(self) -> str:
        """Two calls that show the bug, and up to two that do not."""
        calls = list(dict.fromkeys(self.calls(0, 200)))
        red = [call for call in calls if result(self.right, call) != result(self.wrong, call)]
        chosen = red[:2] + [call for call in calls if call not in red][:2]
        cases = (
            f"def test_{self.name}_{number}():\n    assert {call} == {result(self.right, call)!r}\n"
            for number, call in enumerate(chosen)
        )
        return "\n\n".join([f"from yard import {self.name}\n", *cases])

    def unseen(self) -> str:
        """A script that fails unless the module agrees with the right function on other arguments."""
        checks = (f"assert {call} == {result(self.right, call)!r}\n" for call in self.calls(1, 200))
        return f"from yard import {self.name}\n" + "".join(checks)


def result(code: str, call: str) -> Any:
    scope: dict[str, Any] = {}
    exec(code, scope)
    try:
        return eval(call, scope)
    except IndexError as error:
        return error


BUGS = [Bug(text) for text in FUNCTIONS.strip().split("\n\n")]

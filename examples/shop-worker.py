"""A scripted worker for spec.md. Its first answers for two files pass their tests, and are in debt."""

import json
import sys

RATES = {"DE": 19, "FR": 20, "AT": 20, "NL": 21, "ES": 21, "BE": 21, "IT": 22}
TESTS = {
    "Money": ("core.money", "euros", "euros(1250) == '12.50'", "euros(5) == '0.05'"),
    "Tax": (
        "core.tax",
        "rate",
        "[rate(it) for it in 'DE FR AT NL ES BE IT US'.split()] == [19, 20, 20, 21, 21, 21, 22, 0]",
    ),
    "Page": ("web.page", "row", "row('tea', 300) == 'tea: 3.00'"),
    "Receipt": ("core.receipt", "total", "total(1000, 'DE') == '11.90'", "total(200, 'US') == '2.00'"),
    "Bill": ("web.bill", "bill", "bill([('tea', 300), ('jam', 700)], 'FR') == ['tea: 3.00', 'jam: 7.00', '12.00']"),
}
CLEAN = {
    "money": "def euros(cents):\n    return f'{cents // 100}.{cents % 100:02}'",
    "tax": f"RATES = {RATES}\n\n\ndef rate(country):\n    return RATES.get(country, 0)",
    "page": "from shop.core.money import euros\n\n\ndef row(name, cents):\n    return f'{name}: {euros(cents)}'",
    "receipt": "from shop.core.money import euros\nfrom shop.core.tax import rate\n\n\n"
    "def total(cents, country):\n    return euros(cents * (100 + rate(country)) // 100)",
    "bill": "from shop.core.receipt import total\nfrom shop.web.page import row\n\n\ndef bill(items, country):\n"
    "    return [row(*it) for it in items] + [total(sum(cents for _, cents in items), country)]",
}
INDEBTED = {
    "tax": "def rate(country):\n"
    + "".join(f"    if country == {code!r}:\n        return {rate}\n" for code, rate in RATES.items())
    + "    return 0",
    "receipt": "from shop.core.tax import rate\nfrom shop.web.page import row\n\n\n"
    "def total(cents, country):\n    return row('', cents * (100 + rate(country)) // 100)[2:]",
}

request = json.load(sys.stdin)
name = request["path"].rpartition("/")[2].removesuffix(".py")
if request["task"] == "reproduce":
    module, function, *claims = TESTS[request["intent"].partition("\n")[0]]
    print(f"from shop.{module} import {function}\n\n\ndef test_{function}():")
    print("\n".join(f"    assert {it}" for it in claims))
elif request["task"] == "create":
    print(INDEBTED.get(name, CLEAN[name]))
elif request["task"] == "rewrite":
    print(CLEAN[name])

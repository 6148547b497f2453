"""Plain tables of ASCII are drawn without tabulate, and must not differ from its drawing."""

import random

from streamctl.output.tables import Page, _plain_page, _tabulated


def test_a_plain_page_is_drawn_as_tabulate_draws_it():
    chance = random.Random(1)
    for _ in range(1_000):
        alphabet, columns = chance.choice(["ab 1.-%s", "ab 1.-%s", "a 界é"]), chance.randint(1, 4)
        headers, *rows = [
            ["".join(chance.choices(alphabet, k=chance.randint(0, 9))) for _ in range(columns)]
            for _ in range(chance.randint(2, 5))
        ]
        page = Page(headers, [chance.random() < 0.5 for _ in headers], rows, is_first=True)

        assert _plain_page(page) == "".join(_tabulated(page, "simple"))

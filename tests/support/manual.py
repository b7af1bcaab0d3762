"""Parsing docs/, for the tests that keep the manual consistent with the code."""

import re
from pathlib import Path

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"


def read_table(page, heading):
    """Return the rows of the first table under `heading`, each cell as the list of its code spans."""
    section = (DOCS_DIRECTORY / page).read_text().split(f"\n## {heading}\n")[1]
    rows = re.search(r"(?m)(^\|.*\n)+", section)[0].splitlines()[2:]
    return [[re.findall("`(.+?)`", cell) for cell in row.split("|")[1:-1]] for row in rows]

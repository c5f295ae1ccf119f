"""Words and formatting that the reports of both audits share."""

#: The op of a finding about a whole function.
GRAPH = "to_static"
#: Whose values a finding shows.
REAL, MADE_UP, WITHHELD = "real", "made up", "withheld"
NOTES_ON_VALUES = {
    MADE_UP: "these values are made up, and show the same kind of fault as yours",
    WITHHELD: "your values are withheld, and made-up ones do not show the fault",
}


def printable(line: str) -> str:
    """File names and source text may hold line breaks, and escapes that a terminal would obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"

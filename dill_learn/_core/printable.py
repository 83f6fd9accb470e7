"""Users' names and labels, made fit to show."""


def printable(text: str) -> str:
    """The text, with each character that has no picture written as its escape, such as `\\x1b`.

    XML forbids most control characters, terminals obey them, and UTF-8 has no lone surrogates.
    """
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)

"""Users' names and labels, made fit to show."""

# Python calls these unprintable, but ordinary writing has them: wide or no-break spaces, and the
# joiners of Persian, Indic scripts and emoji.
_WRITTEN = "\u00a0\u202f\u3000\u200c\u200d"


def printable(text: str) -> str:
    """The text, with each character that has no picture written as its escape, such as `\\x1b`.

    XML forbids most control characters, terminals obey them, and UTF-8 has no lone surrogates.
    """
    return "".join(c if c.isprintable() or c in _WRITTEN else repr(c)[1:-1] for c in text)

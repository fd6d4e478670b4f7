"""Users' text on a terminal."""


def printable(text: str) -> str:
    """With its line breaks and terminal controls spelt out."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)

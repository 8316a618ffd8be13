"""Text from outside, made safe to show."""


def printable(text: str) -> str:
    """Names come from files, so control characters in them are shown and not obeyed."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)

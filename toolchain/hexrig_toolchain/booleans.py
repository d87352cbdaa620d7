"""The words that users may type for true and false, wherever they type one."""

BOOLEANS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def parse_boolean(text: str) -> bool | None:
    """The truth value that a word stands for, in any case, or None for another word."""
    return BOOLEANS.get(text.strip().lower())

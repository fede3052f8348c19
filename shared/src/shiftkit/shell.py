"""Commands that we print for the user to paste."""

import re
import shlex
import sys


def command_line(*words: object) -> str:
    """The words as one command: for a POSIX shell, or on Windows for PowerShell and cmd alike."""
    quote = _for_windows if sys.platform == "win32" else shlex.quote
    return " ".join(quote(str(word)) for word in words)


def _for_windows(word: str) -> str:
    if re.fullmatch(r"[\w.:/\\=+-]+", word):
        return word
    if re.search(r'[$`"“”„%]', word):  # one shell or the other acts on these in double quotes
        return "'" + re.sub("(['‘’‚‛])", r"\1\1", word) + "'"  # literal in PowerShell, the default
    return f'"{word}"'

"""Turns a user's text, such as a class name, into one part of a path on any system."""

import hashlib

from pathvalidate import sanitize_filename

# Well under the usual 255, which leaves room for a number and a suffix.
MAX_BYTES = 120


def safe_name(text: str) -> str:
    """`text` as a file's or folder's name that Linux, macOS and Windows all accept.

    >>> safe_name("../a/b"), safe_name("CON"), safe_name("Golf 1.6")
    ('_a_b', 'CON_', 'Golf 1.6')
    """
    visible = text.strip(". ")  # a leading dot hides a file, and Windows drops a trailing one
    cleaned = sanitize_filename(visible, "_", platform="universal", max_len=MAX_BYTES)
    return str(cleaned).strip(". ") or "_"


def distinct_name(text: str) -> str:
    """Like `safe_name`, with a short hash where characters were lost, so that names stay apart.

    >>> distinct_name("fox"), distinct_name("AC/DC"), distinct_name("AC:DC")
    ('fox', 'AC_DC-...', 'AC_DC-...')
    >>> distinct_name("AC/DC") == distinct_name("AC:DC")
    False
    """
    name = safe_name(text)
    if name == text:
        return name
    digest = hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()
    return f"{name}-{digest[:6]}"

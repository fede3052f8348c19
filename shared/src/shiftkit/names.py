"""Class names: how they are read, compared, and told from their typos."""

import re
import unicodedata
from collections.abc import Iterable

_JOINT = re.compile(r"(?<=[^\W\d])[- ]+(?=\w)|(?<=\d)[- ]+(?=[^\W\d])")
_SHORTEST_TYPO = 4  # shorter names, such as "cat" and "rat", often differ by one letter


def readable(name: str) -> str:
    """A folder's name as words, without the running number that some data sets put first.

    >>> readable("011.Rusty_Blackbird"), readable("718 Cayman"), readable("3.0 CSL")
    ('Rusty Blackbird', '718 Cayman', '3.0 CSL')
    """
    return re.sub(r"^\d+\.(?=\D)", "", name).replace("_", " ").strip()


def clean_name(text: str) -> str:
    """One spelling for names that look the same: composed accents, plain single spaces."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\u200b", "").split())


def name_key(name: str) -> str:
    """Equal for two ways to type one class. Marks that can matter, as in A-, C++ or 1-2, are kept.

    >>> len({name_key(name) for name in ("red fox", "Red-Fox", "007.Red_Fox", "redfox")})
    1
    >>> len({name_key(name) for name in ("A", "A-", "1", "-1", "1-2", "12")})
    6
    """
    return _JOINT.sub("", clean_name(readable(name)).casefold())


def spellings(line: str) -> list[str]:
    """A class's name, then its other names.

    >>> spellings("puma | cougar |")
    ['puma', 'cougar']
    """
    return [name for name in map(clean_name, line.split("|")) if name] or [line]


class NameIndex:
    """Finds the class that a name means. Its exact spelling wins, so that listed names never merge.

    >>> index = NameIndex(["red fox", "red-fox", "Deer"])
    >>> index.get("red-fox"), index.get("deer"), index.get("boar")
    ('red-fox', 'Deer', None)
    """

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._exact: dict[str, str] = {}
        self._by_key: dict[str, str] = {}
        for name in names:
            self.add(name)

    def add(self, name: str, means: str | None = None) -> None:
        """Accept `name` for the class `means`, or for itself. It overrules earlier names."""
        self._exact[clean_name(name)] = self._by_key[name_key(name)] = means or name

    def get(self, name: str) -> str | None:
        return self._exact.get(clean_name(name)) or self._by_key.get(name_key(name))


def near_names(names: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """For each name that is not known but looks like a typo of a known name, that name.

    >>> near_names(["Ramen", "ramne", "sushi", "audi a5"], ["ramen", "sushi", "audi a4"])
    {'Ramen': 'ramen', 'ramne': 'ramen'}
    >>> near_names(["Porsche Macan", "Porshe Cayman", "rat"], ["Porsche Cayman", "cat"])
    {'Porshe Cayman': 'Porsche Cayman'}
    """
    by_name = {name: name_key(name) for name in sorted(known)}
    found = {}
    for name in dict.fromkeys(name for name in names if name not in by_name):
        key = name_key(name)
        near = [other for other, own in by_name.items() if own == key or _is_typo(key, own)]
        if near:
            found[name] = min(near, key=lambda other: by_name[other] != key)
    return found


def _is_typo(a: str, b: str) -> bool:
    """Whether one letter is added, left out or replaced, or two neighbours are swapped."""
    if min(len(a), len(b)) < _SHORTEST_TYPO:
        return False
    while a and a[:1] == b[:1]:
        a, b = a[1:], b[1:]
    while a and a[-1:] == b[-1:]:
        a, b = a[:-1], b[:-1]
    return (a + b).isalpha() and (max(len(a), len(b)) == 1 or (len(a) == 2 and a == b[::-1]))

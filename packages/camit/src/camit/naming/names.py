"""Finds class names in free text: captions, and what a vision-language model answers."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from .._shared.names import readable, spellings
from .._shared.shell import command_line

_SHORT_FORMS = {"vw": ["volkswagen"], "chevy": ["chevrolet"], "mercedes": ["mercedes", "benz"]}
NEW = "new"  # what a deployed model calls a photo of none of its classes
_LONGEST = 8  # words in a name
_BRAND_LIKENESS = 0.8  # passes one wrong letter in five, as in "porshe"


def words(text: str) -> list[str]:
    """Lower-case words without accents; a word that is doubled counts once."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))
    found = [w for word in re.findall(r"[^\W_]+", plain) for w in _SHORT_FORMS.get(word, [word])]
    return [word for i, word in enumerate(found) if found[i - 1 : i] != [word]]


class Names:
    """Names are compared on their letters and digits alone. ``|`` adds other spellings.

    >>> names = Names(["honda crv", "porsche cayman", "audi a4"])
    >>> names.match("2016 Honda CR-V EX"), names.match("Porshe 718 Cayman"), names.match("Audi A5")
    ('honda crv', 'porsche cayman', None)
    >>> Names(["087.Mallard"]).match("A mallard.")
    '087.Mallard'
    """

    def __init__(self, lines: Sequence[str]) -> None:
        self._keys: dict[str, str] = {}
        self._patterns: dict[str, str] = {}
        brands = set()
        for line in lines:
            name, *others = spellings(line)
            if not (parts := words(name)):
                continue
            self._keys["".join(parts)] = name
            self._keys.setdefault("".join(words(readable(name))), name)
            brands.add(parts[0])
            if len(parts) > 1 and parts[1].startswith(parts[0]):  # "mazda mazda3" is "Mazda 3"
                self._keys.setdefault("".join(parts[1:]), name)
            for other in others:
                # Each ? is one digit.
                key = r"\d".join("".join(words(piece)) for piece in other.split("?"))
                (self._patterns if "?" in other else self._keys).setdefault(key, name)
        self._brands = sorted(brands)
        self._starts = {key[:end] for key in self._keys for end in range(1, len(key) + 1)}

    def find(self, text: str) -> set[str]:
        """Every class that the text spells out."""
        return set(self._spelled(words(text)))

    def match(self, text: str) -> str | None:
        """The one class that an answer means. Only the brand may be misspelt: A4 is not A5."""
        said = words(text)
        mended = [*map(self._brand, said[:2]), *said[2:]]
        for found in (
            self._spelled(said),
            self._spelled(mended),
            (name for key, name in self._patterns.items() if re.search(key, "".join(mended))),
            self._spelled([word for word in mended if not word.isdecimal()]),
        ):
            if names := set(found):
                return names.pop() if len(names) == 1 else None
        return None

    def _brand(self, word: str) -> str:
        """The brand that a word is a misspelling of, or else the word."""
        close = get_close_matches(word, self._brands, n=1, cutoff=_BRAND_LIKENESS)
        return close[0] if close else word

    def _spelled(self, parts: list[str]) -> Iterator[str]:
        """From each word on, the longest name."""
        start = 0
        while start < len(parts):
            key = ""
            longest = None
            next_start = start + 1
            for end, word in enumerate(parts[start : start + _LONGEST], start + 1):
                key += word
                if key not in self._starts:
                    break
                if key in self._keys:
                    longest, next_start = self._keys[key], end
            if longest:
                yield longest
            start = next_start


def how_to_merge(name: str, known: str, dataset: object = "DATASET") -> str:
    """The warning for one of `near_names`."""
    command = command_line("camit", "rename", dataset, name, known)
    return f"{name!r} is a new class, much like {known!r}. If they are one, run: {command}"

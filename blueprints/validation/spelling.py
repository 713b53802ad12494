"""Which of some names a mistyped word was meant to be."""

import re
from collections import defaultdict
from functools import lru_cache

_MAX_LENGTH = 200
# Shorter words differ by one letter on purpose: gpus and cpus.
_MIN_LENGTH_TO_SUBSTITUTE = 5


def slip_of(word: str, choices: tuple[str, ...]) -> str | None:
    """The one choice that differs only in case and punctuation, or else by one keystroke."""
    if len(word) > _MAX_LENGTH:
        return None
    typed, index = _bare(word), _index(choices)
    near = {choice for key in _shortenings(typed) for choice in index.get(key, ())}
    same = [choice for choice in near if _bare(choice) == typed]
    found = same or [choice for choice in near if _is_one_keystroke(typed, _bare(choice))]
    return found[0] if len(found) == 1 else None


def _bare(word: str) -> str:
    return re.sub(r"[-_.\s]", "", word.lower())


def _shortenings(word: str) -> set[str]:
    """The word, and the word less each one letter. Words a keystroke apart share one of these."""
    return {word[:at] + word[at + 1 :] for at in range(len(word) + 1)}


@lru_cache(maxsize=64)
def _index(choices: tuple[str, ...]) -> dict[str, list[str]]:
    index = defaultdict(list)
    for choice in choices:
        for key in _shortenings(_bare(choice)[:_MAX_LENGTH]):
            index[key].append(choice)
    return index


def _is_one_keystroke(typed: str, meant: str) -> bool:
    """Another number is another thing, as with p4 and p5, and so no slip."""
    if sorted(filter(str.isdigit, typed)) != sorted(filter(str.isdigit, meant)):
        return False
    if len(typed) != len(meant):
        return min(len(typed), len(meant)) >= 3
    differing = [at for at in range(len(typed)) if typed[at] != meant[at]]
    if len(differing) == 1:
        return len(typed) >= _MIN_LENGTH_TO_SUBSTITUTE
    return len(differing) == 2 and sorted(typed) == sorted(meant)

"""Numbers and lists in words, and users' text made safe to show."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from os.path import commonprefix

# Controls, direction overrides, and what XML cannot hold.
UNSHOWABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: object) -> str:
    """Text with each character that would act on its surroundings spelled out instead."""
    return UNSHOWABLE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def shorten(text: str, most: int) -> str:
    """Cut from the middle, since names that are alike tend to differ at their ends."""
    tail = most // 3
    return text if len(text) <= most else f"{text[: most - tail - 1]}…{text[-tail:]}"


def shortened(names: Sequence[str], most: int) -> list[str]:
    """Names cut to about `most` characters, so that different names stay different."""
    short = {name: shorten(name, most) for name in names}
    for text, count in Counter(short.values()).items():
        if count > 1:
            alike = [name for name in short if short[name] == text]
            # Keep the word in which they begin to differ.
            shared = commonprefix(alike)  # noqa: RUF071  These are names, not paths.
            start = max(shared.rfind(" ") + 1, len(shared) - most // 4)
            head = shorten(shared[:start], most // 2)
            short |= {name: head + shorten(name[start:], most - len(head)) for name in alike}
    counts = Counter(short.values())
    return [short[name] if counts[short[name]] == 1 else name for name in names]


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def percent(share: float) -> str:
    """To a tenth, but never rounded to all or to none."""
    if 0 < share < 0.0005:
        return "<0.1%"
    return f"{min(share, 0.999) if share < 1 else share:.1%}".replace(".0%", "%")


def compact(number: float) -> str:
    """For an axis: `2.5k`, `1M`."""
    for factor, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(number) >= factor * 0.9995:
            return f"{number / factor:.3g}{suffix}"
    return f"{number:.3g}"


def listed(items: Iterable[str], most: int = 5) -> str:
    """`a, b and c`, or `a, b and 7 more`."""
    words = list(items)
    if len(words) > most + 1:
        words[most:] = [f"{len(words) - most:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + "." * (not text.endswith((".", "?")))


def about(subject: str, text: str) -> str:
    """A sentence with what it concerns in front. It keeps its capital, which may be a name's."""
    return f"About the {subject}: {text}"


def folded(value: str) -> str:
    """Without case or spaces, so that two spellings of one name are equal."""
    return "".join(unicodedata.normalize("NFKC", value).casefold().split())

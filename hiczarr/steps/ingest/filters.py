"""The row filters of an ingest. They belong to the store, so that all its cells are alike."""

import re
from collections.abc import Sequence
from pathlib import Path

from hiczarr.errors import InputError
from hiczarr.formats.assemblies import Matcher
from hiczarr.formats.contacts.blacklist import read_blacklists
from hiczarr.formats.contacts.rows import Source
from hiczarr.schema.ingest import IngestParameters, RowFilters, Sources
from hiczarr.store.store import Store

_WORDS = re.compile(r", (blacklist|MAPQ|no pairs|distances|no duplicates)[^,]*")


def stored_filters(store: Store | None) -> RowFilters | None:
    """None while the store has no cells.

    The batches of format 1 have no such document. They kept Juicer's rows of any MAPQ and
    fragment, and recorded only the digest of a blacklist.
    """
    runs = store.runs("ingest") if store else []
    if store is None or not runs:
        return None
    older: dict[str, object] = {}
    for data in map(store.read, reversed(runs)):
        if data.has(RowFilters.key):
            filters = data.document(RowFilters)
            return filters.model_copy(update=older) if older else filters
        sources = data.document(Sources)
        if any(name.startswith("juicer") for name in set(sources.formats)):
            older |= {"min_mapq": 0, "keep_same_fragment": True}
        if found := re.search(r", blacklist (\w+)", "\n".join(set(sources.readings))):
            older["blacklist"] = found[1]
    return RowFilters.model_validate(older)


def chosen_filters(given: IngestParameters, stored: RowFilters | None) -> RowFilters:
    """The store's filters, or the defaults, with those that the user named. No blacklist yet."""
    named = {
        name: value
        for name in ("min_mapq", "keep_same_fragment", "min_distance", "drop_duplicates")
        if (value := getattr(given, name)) is not None and value is not False
    }
    return (stored or RowFilters()).model_copy(update=named)


def with_blacklists(filters: RowFilters, paths: Sequence[Path], matcher: Matcher) -> RowFilters:
    return filters.with_blacklist(*read_blacklists(paths, matcher)) if paths else filters


def require_same(filters: RowFilters, store: Store | None) -> None:
    stored = stored_filters(store)
    if store is None or stored is None:
        return
    for (option, then), now in zip(
        stored.options().items(), filters.options().values(), strict=True
    ):
        if then != now:
            raise InputError(
                f"The cells of {store.location} were ingested with {then}, and these would be with "
                f"{now}. All cells of a store are filtered alike, or they would cluster by ingest. "
                f"Leave out {option}, or use a new store."
            )


def require_regions(filters: RowFilters) -> None:
    if filters.blacklist and not (filters.regions or filters.pairs):
        raise InputError(
            "The store's cells were ingested with a blacklist, whose regions hiczarr 0.1 did not "
            "keep. Give the same file with --blacklist once more; the store then remembers it."
        )


def in_words(filters: RowFilters, source: Source) -> str:
    """Those that can drop rows of this source, to follow its reading."""
    roles = source.columns
    words = {
        f"blacklist {filters.blacklist}": filters.blacklist,
        f"MAPQ from {filters.min_mapq}": filters.min_mapq and "mapq1" in roles,
        "no pairs within a fragment": "frag1" in roles and not filters.keep_same_fragment,
        f"distances from {filters.min_distance}": filters.min_distance,
        "no duplicates": filters.drop_duplicates,
    }
    return "".join(f", {text}" for text, applies in words.items() if applies)


def without_filters(reading: str) -> str:
    return _WORDS.sub("", reading)

"""What a copy is to hold: runs with files left out or changed, and a new log for them.

Nothing here writes. A plan is the same each time it is made, so an interrupted copy resumes.
"""

import json
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Self

from hiczarr.schema.base import Document
from hiczarr.schema.store import FORMAT_VERSION, Entry, File, Manifest, Origin, Recipe, Run, Summary
from hiczarr.store.layout import area_of
from hiczarr.store.location import METADATA, THREADS, encode_group, is_group
from hiczarr.store.log import in_format, next_record
from hiczarr.store.reader import D, RunData, describe, read_checked
from hiczarr.store.store import Store


class Piece(NamedTuple):
    """One file of a copy. Picklable, for tasks to carry."""

    read: Callable[[], bytes]
    file: File | None = None
    """Its checksum, unless it has to be read for that."""

    @classmethod
    def of(cls, data: bytes) -> Self:
        return cls(partial(bytes, data), describe(data))


def stored_pieces(data: RunData) -> dict[str, Piece]:
    """A run's files as they are, by name in the run."""
    return {
        name: Piece(partial(read_checked, data.location, f"{data.path}/{name}", file), file)
        for name, file in data.files.items()
    }


@dataclass
class Revision:
    """A run as it will be in another store."""

    recipe: Recipe
    summary: Summary
    pieces: dict[str, Piece] = field(default_factory=dict)

    @classmethod
    def of(cls, store: Store, run: Run) -> Self:
        return cls(run.recipe, run.summary, stored_pieces(store.read(run)))

    def remove(self, *names: str) -> None:
        """Leave out these files, arrays, documents or groups."""
        folders = tuple(f"{name}/" for name in names)
        self.pieces = {k: p for k, p in self.pieces.items() if not f"{k}/".startswith(folders)}

    def document(self, kind: type[D]) -> D:
        return kind.model_validate(
            json.loads(self.pieces[f"{kind.key}/{METADATA}"].read())["attributes"]
        )

    def put(self, document: Document) -> None:
        self.pieces[f"{document.key}/{METADATA}"] = Piece.of(encode_group(document))

    def edit_documents(self, edit: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
        """Pass each document through a function, as JSON."""
        for name, piece in self.pieces.items():
            if name.count("/") == 1 and name.endswith(METADATA) and is_group(data := piece.read()):
                attributes = json.loads(data)["attributes"]
                if (edited := edit(attributes)) != attributes:
                    self.pieces[name] = Piece.of(encode_group(edited))


@dataclass
class Contents:
    """What a copy is to hold."""

    log: list[bytes]
    """The root, then each record."""
    runs: list[Run] = field(default_factory=list)
    pieces: dict[str, Piece] = field(default_factory=dict)
    """By key in the store. Each has its checksum."""
    retired: set[str] = field(default_factory=set)
    """Dropped folders, which an earlier attempt at the same copy may have begun on."""

    @classmethod
    def whole(cls, store: Store) -> Self:
        contents = cls(store.log.files, retired=store.retired)
        for run in store.runs():
            contents.hold(store, run)
        return contents

    @classmethod
    def empty(cls, store: Store) -> Self:
        """The start of a new log, for this store's genome and resolution."""
        return cls([in_format(store.log.files[0], FORMAT_VERSION)])

    def record(self, origin: Origin, entry: Entry) -> None:
        self.log.append(next_record(self.log, origin, entry))

    def hold(self, store: Store, run: Run) -> None:
        """Take a run's files as they are."""
        key = f"{run.path}/{METADATA}"
        manifest = Piece(partial(read_checked, store.location, key, run.manifest), run.manifest)
        self._add(run, [*stored_pieces(store.read(run)).items(), (METADATA, manifest)])

    def add(self, origin: Origin, revision: Revision, like: Run, *, same_id: bool = False) -> Run:
        """Record a revision of the run `like`, named by its recipe unless it keeps the id."""

        def measured(piece: Piece) -> Piece:
            return piece if piece.file else Piece(piece.read, describe(piece.read()))

        pieces = dict(sorted(revision.pieces.items()))
        unmeasured = [name for name, piece in pieces.items() if not piece.file]
        with ThreadPoolExecutor(THREADS) as pool:
            pieces.update(
                zip(unmeasured, pool.map(measured, map(pieces.get, unmeasured)), strict=True)
            )
        recipe, summary, redacted = revision.recipe, revision.summary, same_id or like.redacted
        files = {name: piece.file for name, piece in pieces.items() if piece.file}
        manifest = encode_group(
            Manifest(recipe=recipe, files=files, summary=summary, redacted=redacted)
        )
        run_id = like.id if redacted else recipe.id
        run = Run(
            id=run_id,
            recipe=recipe,
            # A folder of its own, which the original's files are never mistaken for.
            path=f"{area_of(recipe.step)}/{run_id}-{describe(manifest).digest[:8]}",
            manifest=describe(manifest),
            size=len(manifest) + sum(file.size for file in files.values()),
            summary=summary,
            seconds=like.seconds,
            redacted=redacted,
        ).model_copy(update={"auxiliary": like.auxiliary})
        self._add(run, [*pieces.items(), (METADATA, Piece.of(manifest))])
        self.record(origin, run)
        return run

    def _add(self, run: Run, pieces: Iterable[tuple[str, Piece]]) -> None:
        self.runs.append(run)
        self.pieces.update((f"{run.path}/{name}", piece) for name, piece in pieces)

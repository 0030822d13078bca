"""`copy`: a whole store, some of its cells, or one result, to another location."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hiczarr.dataset.cells import Cells
from hiczarr.dataset.naming import warn_if_outdated
from hiczarr.dataset.subset import Selection, chosen
from hiczarr.errors import InputError, ResourceError
from hiczarr.execution.allowance import format_bytes
from hiczarr.execution.progress import track
from hiczarr.schema.store import MODEL_STEPS, Tag
from hiczarr.steps.admin.redaction import Redaction, published_model
from hiczarr.steps.admin.withdrawal import Renaming, withdrawn
from hiczarr.steps.ingest.carrying import RemovedColumns
from hiczarr.store.archive import Archive, pack
from hiczarr.store.folder import Folder
from hiczarr.store.location import METADATA, Location
from hiczarr.store.revision import Contents
from hiczarr.store.store import Store, Where, location_of
from hiczarr.store.transfer import check_destination, copy_files, copy_log
from hiczarr.text import listed


@dataclass(frozen=True)
class Copy:
    destination: str
    runs: int
    files: int
    size: int
    sent: int
    """The bytes that this call moved. The rest was there already."""


def copy(
    store: Where,
    destination: Where,
    *,
    where: Selection = None,
    rename_cells: Renaming = None,
    drop: Sequence[str] = (),
    with_cells: bool = False,
    exact: bool = False,
) -> Copy:
    """Copy a store, some of its cells, or one result, checking every byte at both ends.

    Repeating the call finishes an interrupted copy, or brings an earlier one up to date. A column
    that was removed from the table is in no copy, unless it is `exact`.

    Args:
        store: A store, or `STORE@TAG` for one result. The copy of a model holds what `predict`
            needs. That of any other result holds all that it was made from.
        destination: A folder, an `s3://` URL or a new `.zip` file.
        where: Copy only these cells and their per-cell results, with no trace of the others.
        rename_cells: New names: a mapping, a table of old and new names, a column of the cell
            table, or a pattern such as `cell_{n}`. As with `where`, fitted results stay behind.
        drop: Columns to leave out.
        with_cells: Let the copy of a model hold data of single cells.
        exact: Keep the columns that were removed from the table, as a backup should.
    """
    source, name = Store.open_reference(store)
    drop = [drop] if isinstance(drop, str) else drop
    withdrawing = where is not None or rename_cells is not None
    if exact and (withdrawing or drop):
        raise InputError("--exact leaves nothing out: omit --where, --rename-cells and --drop.")
    if name and withdrawing:
        raise InputError(f"--where and --rename-cells are for a whole store. Omit @{name}.")
    if not name:
        source.require_complete()
    if source.unknown:
        raise source.location.newer(f"Record {min(source.unknown)}")
    if drop and (absent := [column for column in drop if column not in Cells.of(source).columns]):
        columns = listed(map(repr, Cells.of(source).columns), 20) or "none"
        raise InputError(
            f"--drop {absent[0]!r} is no column of the cell table, which has {columns}."
        )

    removed = RemovedColumns(source, drop, none=exact)
    if withdrawing:
        contents = withdrawn(chosen(source, where), rename_cells, drop)
    elif name:
        contents = _one_result(source, name, removed, with_cells)
    else:
        contents = Redaction(source, removed).of_store() if removed else Contents.whole(source)
    target = location_of(destination)
    if isinstance(target, Archive):
        return _copy_to_zip(target, contents)
    return _copy(target, contents, str(target))


def _one_result(store: Store, name: str, removed: RemovedColumns, with_cells: bool) -> Contents:
    run = store.resolve(name)
    warn_if_outdated(run, Cells.of(store))
    tag = Tag(name=name, run=run.id) if name in store.tags else None
    tagging = [record for record in store.records if record.entry == tag][-1:]
    if run.step not in MODEL_STEPS:
        return Redaction(store, removed).of_result(run, tagging)
    if run.recipe.is_newer:  # Which of its files are about single cells is not known.
        raise store.location.newer(f"Run {run.id}")
    return published_model(store, run, tagging, removed, with_cells)


def _copy(target: Location, contents: Contents, name: str) -> Copy:
    if isinstance(target, Folder):
        target.sole_writer = True
    is_new = target.size(METADATA) is None
    check_destination(target, contents)
    sizes = [piece.file.size if piece.file else 0 for piece in contents.pieces.values()]
    needed, free = sum(sizes) - sum(file.size for file in target.list()), target.free_bytes()
    if free is not None and needed > free:
        raise ResourceError(
            f"The copy needs {format_bytes(needed)}, and {target} has {format_bytes(free)} free."
        )
    sent = 0
    with track("Copying", sum(sizes)) as advance:
        for moved, size in zip(copy_files(contents.pieces, target), sizes, strict=True):
            sent += moved
            advance(size)
    copy_log(target, contents, is_new)
    return Copy(name, len(contents.runs), len(sizes), sum(sizes), sent)


def _copy_to_zip(target: Archive, contents: Contents) -> Copy:
    if "://" in target.name:
        raise InputError(f"{target}: write the zip file to a folder, and upload it from there.")
    path = Path(target.name).expanduser()
    if path.exists():
        raise InputError(f"{path} exists. Remove it, or name a new file.")
    # A zip file cannot be resumed, so the copy gathers in a folder that can.
    staging = path.with_name(f".{path.name}.partial")
    gathered, packed = Folder(staging / "store"), staging / "store.zip"
    if not gathered.writable:
        raise InputError(f"{path.parent} is read-only for you. Name another folder.")
    try:
        check_destination(gathered, contents)
    except InputError:  # Left by an interrupted copy of something else.
        shutil.rmtree(staging)
    result = _copy(gathered, contents, str(target))
    pack(gathered, packed)
    for piece in Contents.whole(Store.open(packed)).pieces.values():
        piece.read()
    packed.rename(path)
    shutil.rmtree(staging)
    return result

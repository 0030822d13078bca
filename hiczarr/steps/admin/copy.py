"""`copy`: a whole store, or one result and what it needs, to another place."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from hiczarr.dataset.cells import Cells
from hiczarr.dataset.naming import warn_if_outdated
from hiczarr.errors import InputError, ResourceError
from hiczarr.execution.allowance import format_bytes
from hiczarr.execution.progress import track
from hiczarr.schema.store import FORMAT_VERSION, MODEL_STEPS, Citation, Entry, Run, Tag
from hiczarr.store.archive import Archive, pack
from hiczarr.store.folder import Folder
from hiczarr.store.location import Location
from hiczarr.store.log import in_format, next_record
from hiczarr.store.reader import read_checked
from hiczarr.store.store import Store, Where, location_of
from hiczarr.store.transfer import Contents, check_destination, copy_files, copy_log, stored_files


@dataclass(frozen=True)
class Copy:
    destination: str
    runs: int
    files: int
    size: int
    sent: int
    """The bytes that this call moved. The rest was there already."""


def copy(store: Where, destination: Where) -> Copy:
    """Copy a store, or with `STORE@TAG` one result, checking every byte at both ends.

    The destination is a folder, an `s3://` URL or a new `.zip` file. Repeating the call finishes
    an interrupted copy, or brings an earlier one up to date. The copy of a model holds what
    `predict` needs and no contacts. That of any other result holds all that it was made from.
    """
    source, name = Store.open_reference(store)
    whole = Contents(source.log.files, source.runs(), source.retired)
    contents = _one_result(source, name) if name else whole
    target = location_of(destination)
    if isinstance(target, Archive):
        return _copy_to_zip(source, target, contents)
    return _copy(source, target, contents, str(target))


def _copy(source: Store, target: Location, contents: Contents, name: str) -> Copy:
    if isinstance(target, Folder):
        target.sole_writer = True
    check_destination(target, contents)
    files = stored_files(source, contents.runs)
    size = sum(file.size for file in files.values())
    needed, free = size - sum(file.size for file in target.list()), target.free_bytes()
    if free is not None and needed > free:
        raise ResourceError(
            f"The copy needs {format_bytes(needed)}, and {target} has {format_bytes(free)} free."
        )
    sent = 0
    with track("Copying", size) as advance:
        for moved, file in zip(
            copy_files(source.location, target, files), files.values(), strict=True
        ):
            sent += moved
            advance(file.size)
    copy_log(target, contents)
    return Copy(name, len(contents.runs), len(files), size, sent)


def _copy_to_zip(source: Store, target: Archive, contents: Contents) -> Copy:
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
    result = _copy(source, gathered, contents, str(target))
    pack(gathered, packed)
    written = Store.open(packed)
    for key, file in stored_files(written, contents.runs).items():
        read_checked(written.location, key, file)
    packed.rename(path)
    shutil.rmtree(staging)
    return result


def _one_result(store: Store, name: str) -> Contents:
    """A new log for one run. What it descends from but does not need is only cited."""
    run = store.resolve(name)
    warn_if_outdated(run, Cells.of(store))
    lineage = store.lineage([run.id])
    if run.step in MODEL_STEPS:
        held = {run.id, *(needed.id for needed in store.inputs(run, "projection"))}
    else:
        then = store.records[: lineage[-1].number]
        runs = [record.entry for record in then if isinstance(record.entry, Run)]
        about_cells = {other.id for other in runs if other.step in ("table", "qc")}
        held = about_cells | {r.entry.id for r in lineage if isinstance(r.entry, Run)}
        lineage = store.lineage(held)
    if name in store.tags:
        tagging = Tag(name=name, run=run.id)
        lineage.append([record for record in store.records if record.entry == tagging][-1])

    log, runs = [in_format(store.log.files[0], FORMAT_VERSION)], []
    for record in lineage:
        entry: Entry = record.entry
        if isinstance(entry, Run):
            if entry.id in held and store.find(entry.id):
                runs.append(entry)
            else:
                entry = Citation(id=entry.id, recipe=entry.recipe, summary=entry.summary)
        # Command lines hold local paths.
        log.append(next_record(log, record.origin.model_copy(update={"command": None}), entry))
    return Contents(log, runs)

"""Make a model from bulk Hi-C maps and compartment tracks, with no single cell to train on."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from hiczarr.execution.job import Job, Memory, Scheduler, Where, Workers
from hiczarr.genome import AUTOSOMES, ChromosomeChoice, parse_size
from hiczarr.schema.reference import ReferenceParameters
from hiczarr.schema.store import Recipe
from hiczarr.steps.reference.result import BulkReference
from hiczarr.store.store import Store

if TYPE_CHECKING:
    from pandas import DataFrame

File = str | os.PathLike[str]

logger = logging.getLogger(__name__)


def reference(
    store: Where,
    inputs: File | Iterable[File] = (),
    *,
    genome: File | None = None,
    labels: File | DataFrame | None = None,
    resolution: int | str | None = None,
    chromosomes: ChromosomeChoice = None,
    min_probability: float | None = None,
    format: str | None = None,
    input_resolution: int | str | None = None,
    dask_scheduler: Scheduler = None,
    memory: Memory = None,
    workers: Workers = None,
) -> BulkReference:
    """Store a model of the types in some bulk files, making the store if need be.

    Args:
        store: The store's path or URL.
        inputs: Contact maps and compartment tracks, in any mix: files, folders or globs.
        genome: An assembly such as `hg19`, or a file of chromosome sizes. By default the
            store's, or else the one in the files' headers.
        labels: A table of each file's name and its type. By default the name is the type. Files
            of one type are replicates.
        resolution: The model's bin size; 1 Mb by default. Files may have any other.
        chromosomes: `autosomes`, the default; `all`, with X; or their names.
        min_probability: A cell whose best type is less likely is `unknown`; 0.6 by default.
        format: The maps' format, where it cannot be recognised.
        input_resolution: The size of the maps' bins, where nothing records it.
    """
    from hiczarr.steps.ingest.genomes import DEFAULT_RESOLUTION, require_bins, stated_genome
    from hiczarr.steps.reference import files
    from hiczarr.steps.reference.build import build_reference

    given = [os.fspath(x) for x in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    size = parse_size(resolution or DEFAULT_RESOLUTION)
    input_size = parse_size(input_resolution) if input_resolution else None
    existing = Store.open(store) if Store.exists(store) else None
    stated = stated_genome(None if genome is None else os.fspath(genome), existing)
    side_files = [Path(x) for x in (genome, labels) if isinstance(x, str | os.PathLike)]
    with TemporaryDirectory(prefix="hiczarr-") as scratch:
        found = files.find_files(given, side_files, Path(scratch), size, labels)
        found = [file.opened(size, format, input_size) for file in found]
        whole = files.common_genome(stated, found)
        require_bins(whole, size)
        parameters = ReferenceParameters.given(
            genome=whole.name,
            resolution=size,
            chromosomes=whole.choice(chromosomes or AUTOSOMES),
            min_probability=min_probability,
            format=format,
            input_resolution=input_size,
        )
        opened = existing or Store.create(store, whole, size)
        try:
            with Job.start(opened, dask_scheduler, memory, "cpu", workers) as job:
                found = job.map(files.Input.checksummed, found, label="Checksums")
                found.sort(key=lambda file: (file.type, file.path.name, file.digest))
                digests = {f"{i}/{f.path.name}/{f.type}": f.digest for i, f in enumerate(found)}
                run = job.make(
                    Recipe.of(parameters, digests=digests | {"sizes": files.digest(whole)}),
                    lambda draft: build_reference(job, draft, parameters, found),
                )
                opened.prefer(run)
        except BaseException:
            if existing is None:
                opened.remove_if_unused()
            raise
    result = BulkReference(opened, run)
    for warning in result.warnings:
        logger.warning("%s", warning)
    return result

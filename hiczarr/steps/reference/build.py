"""Building a bulk reference's run: read the files, fit the patterns, say what was found."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations
from operator import methodcaller

import numpy as np

from hiczarr.errors import InputError
from hiczarr.execution.job import Job
from hiczarr.genome import Genome, format_size, spaced_size
from hiczarr.schema.classify import Calibration, DepthStratum, ModelCard
from hiczarr.schema.reference import BulkFile, ReferenceParameters, Sources
from hiczarr.schema.store import Summary
from hiczarr.steps.reference.files import Input, Values
from hiczarr.steps.reference.patterns import LEAST_BINS, log_enrichment, regridded, standardised
from hiczarr.steps.reference.training import Sample, fit, without_bad_chromosomes
from hiczarr.store.draft import Draft
from hiczarr.text import listed

_TOO_ALIKE = 0.8
"""Two kinds of fibroblast are this alike. Cells of a few thousand contacts confuse them."""
_UNRELATED = 0.1
_LEAST_CONTACTS = 500
_READING_BYTES = 200 * 10**6


def build_reference(
    job: Job, draft: Draft, parameters: ReferenceParameters, files: Sequence[Input]
) -> Summary:
    genome, resolution = job.store.genome, parameters.resolution
    chosen, types = genome.choose(parameters.chromosomes), sorted({file.type for file in files})
    bins = np.diff(chosen.offsets(resolution))
    if bins.max() < LEAST_BINS:
        raise InputError(
            f"No chromosome has {LEAST_BINS} bins of {format_size(resolution)}, so none can show "
            "compartments. Give a finer --resolution."
        )
    area, mapped = int(np.square(bins).sum()), len({file.type for file in files if file.map})
    job.require(
        memory=area * (4 * len(types) + 24 * mapped) + 50 * int(bins.max()) ** 2 * len(types),
        remedy="Raise --memory, or give a coarser --resolution.",
    )
    read = methodcaller("read", genome, chosen, resolution)
    values = job.stream(read, files, label="Reading bulk files", memory=_READING_BYTES + 8 * area)
    samples, described, decay = _samples(files, values, types, chosen, resolution)

    names = np.array([chromosome.name for chromosome in chosen.chromosomes])
    present = np.zeros((len(types), len(bins)), bool)
    for sample in samples:
        present[sample.type] |= sample.present
    fitted = fit(samples, _checked(present, bins, types, names))
    used = np.array([triangle.usable.sum() >= LEAST_BINS for triangle in fitted.triangles])
    if not len(kept := np.flatnonzero(used)):
        raise InputError("These files have almost no part of the genome in common.")
    similarity = sum(fitted.triangles[c].gram(fitted.patterns[c]) for c in kept)
    similarity /= np.sqrt(np.outer(*[np.maximum(np.diag(similarity), 1e-12)] * 2))
    pairs = combinations(range(len(types)), 2)
    alike = [(types[i], types[j]) for i, j in pairs if similarity[i, j] >= _TOO_ALIKE]
    notes = [*_file_notes(described, present[:, used], types, names[used], resolution)]
    notes += _type_notes(similarity, types, alike)

    # The mixture's odds are calibrated as they are. No cell was there to validate them on.
    stratum = DepthStratum(depth=1, cells=0, balanced_accuracy=0, temperature=1, novelty_limit=0)
    card = ModelCard(
        classes=types,
        training_cells=0,
        genome=genome,
        chromosomes=names[used].tolist(),
        resolution=resolution,
        calibration=Calibration(
            strata=[stratum], min_depth=_LEAST_CONTACTS, min_probability=parameters.min_probability
        ),
        decay=decay,
    )
    draft.write_document(card)
    draft.write_document(
        Sources(
            files=described, similarity=similarity.round(4).tolist(), too_alike=alike, notes=notes
        )
    )
    weights = {
        "patterns": np.concatenate([fitted.patterns[c] for c in kept]),
        "usable": np.concatenate([fitted.triangles[c].usable for c in kept]),
        "gram": similarity,
        "expected_lead": fitted.expected_lead,
    }
    draft.write_arrays("weights", weights)
    return {"types": len(types), "files": len(files)}


def _samples(
    files: Sequence[Input],
    values: Iterator[Values],
    types: list[str],
    genome: Genome,
    resolution: int,
) -> tuple[list[Sample], list[BulkFile], list[float] | None]:
    """Each track, and the sum of each type's maps; the files in words; the maps' decay curve."""
    tracks: dict[int, Sample] = {}
    sums: dict[tuple[int, int], list[np.ndarray]] = {}
    described, names = [], np.array([chromosome.name for chromosome in genome.chromosomes])
    for row, (file, found) in enumerate(zip(files, values, strict=True)):
        number, contacts = types.index(file.type), None
        if file.map:
            present = np.array([np.triu(upper, 1).any() for upper in found.chromosomes])
            contacts = float(sum(np.triu(upper, 1).sum() for upper in found.chromosomes))
            key, counts = (number, found.resolution), _as_counts(found.chromosomes)
            sums[key] = list(map(np.add, sums[key], counts)) if key in sums else counts
        else:
            tracks[row] = Sample(number, list(map(standardised, found.chromosomes)))
            present = tracks[row].present
        facts = {"name": file.path.name, "type": file.type, "digest": file.digest}
        described.append(
            BulkFile(
                **facts,
                kind="map" if file.map else "track",
                resolution=found.resolution,
                contacts=contacts,
                missing=names[~present].tolist(),
            )
        )
    samples = without_bad_chromosomes(list(tracks.values())) if tracks else []
    for (row, before), after in zip(tracks.items(), samples, strict=True):
        rejected = names[before.present & ~after.present].tolist()
        described[row] = described[row].model_copy(update={"rejected": rejected})
    decay = _mean_decay([maps for (_, size), maps in sums.items() if size == resolution])
    while sums:
        (number, size), maps = sums.popitem()
        regrid = partial(regridded, old=size, new=resolution)
        pairs = zip(map(log_enrichment, maps), genome.chromosomes, strict=True)
        samples.append(Sample(number, [regrid(m, c.length).astype(np.float32) for m, c in pairs]))
    return samples, described, decay


def _as_counts(maps: list[np.ndarray]) -> list[np.ndarray]:
    """A balanced map is scaled so that its faintest pixels count as one contact."""
    values = np.concatenate([upper[upper > 0] for upper in maps])
    unit = np.quantile(values, 0.001) if (values % 1).any() else 1
    return [(upper / unit).astype(np.float32) for upper in maps]


def _mean_decay(maps: list[list[np.ndarray]]) -> list[float] | None:
    curves = []
    for chromosomes in maps:
        curve = np.zeros(max(map(len, chromosomes)))
        for upper in chromosomes:
            first, second = np.triu_indices(len(upper))
            curve[: len(upper)] += np.bincount(second - first, upper[first, second])
        curves.append(curve / (curve.sum() or 1))
    return [float(f"{share:.4g}") for share in np.mean(curves, axis=0)] if curves else None


def _checked(
    present: np.ndarray, bins: np.ndarray, types: list[str], names: np.ndarray
) -> np.ndarray:
    """Types by chromosomes, once every type is known to have enough of them."""
    common = (present.mean(axis=0) >= 0.5) & (present.sum(axis=0) >= 2)
    shares = present[:, common] @ bins[common] / max(bins[common].sum(), 1)
    if (shares < 0.5).any():
        worst = int((present @ bins).argmin())
        has = f"only for {listed(names[present[worst]])}" if present[worst].any() else "nowhere"
        remedy = ", or name those with --chromosomes" * bool(present[worst].any())
        raise InputError(
            f"The type {types[worst]} has usable values {has}. Each type needs at least half of "
            f"the chromosomes that the others have. Leave out its files{remedy}."
        )
    return present & common


def _file_notes(
    files: list[BulkFile], present: np.ndarray, types: list[str], names: np.ndarray, resolution: int
) -> Iterator[str]:
    if rejected := [
        f"{', '.join(file.rejected)} of {file.name}" for file in files if file.rejected
    ]:
        yield (
            "These chromosomes were left out, since they show arms or are unlike those of all the "
            f"other tracks: {listed(rejected, 10)}."
        )
    missing = {
        name: [c for c in names[~row] if all(c in f.missing for f in files if f.type == name)]
        for name, row in zip(types, present, strict=True)
    }
    if gaps := [f"{', '.join(lost)} of {name}" for name, lost in missing.items() if lost]:
        yield f"These chromosomes are missing, which weakens their types: {listed(gaps, 10)}."
    if coarse := [file.name for file in files if file.resolution > 1.5 * resolution]:
        yield (
            f"The bins of {listed(coarse)} are coarser than the model's {spaced_size(resolution)}, "
            "so those types will be found less surely."
        )


def _type_notes(
    similarity: np.ndarray, types: list[str], alike: list[tuple[str, str]]
) -> Iterator[str]:
    if alike:
        pairs = (
            f"{a} with {b} ({similarity[types.index(a), types.index(b)]:.2f})" for a, b in alike
        )
        yield (
            f"Some types are too alike to tell apart in single cells: {listed(pairs, 10)}. Their "
            "cells may be unknown, as uncertain. --labels can make one type of each pair."
        )
    nearest = (similarity - 2 * np.eye(len(types))).max(axis=1)
    if strange := [name for name, value in zip(types, nearest, strict=True) if value < _UNRELATED]:
        yield (
            f"Cell types share most of their compartments, but {listed(strange)} has almost "
            "nothing in common with the rest. Check that the files hold compartments, or deep "
            "enough maps, of this genome."
        )

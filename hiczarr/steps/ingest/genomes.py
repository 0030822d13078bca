"""The genome and resolution of an ingest: from the options, the store or the files' headers."""

import logging
from collections import Counter

from hiczarr.errors import InputError
from hiczarr.formats.assemblies import (
    ASSEMBLIES,
    MAX_BINS,
    declared_genome,
    disagreement,
    load_genome,
    species_of,
)
from hiczarr.genome import Genome, format_size, parse_size
from hiczarr.steps.ingest.survey import BadFile, Surveyed
from hiczarr.store.store import Store

logger = logging.getLogger(__name__)

DEFAULT_RESOLUTION = 1_000_000


def resolve_resolution(given: int | str | None, store: Store | None) -> int:
    if given is None:
        return store.resolution if store else DEFAULT_RESOLUTION
    size = parse_size(given)
    if store and size != store.resolution:
        raise InputError(
            f"{store.location} holds bins of {format_size(store.resolution)}, and a store has one "
            f"resolution. Leave out --resolution {given}, or use a new store."
        )
    return size


def stated_genome(given: str | None, store: Store | None) -> Genome | None:
    """The store's genome, which `--genome` may spell another way; or else that option's."""
    genome = load_genome(given) if given is not None else None
    if store is None or genome is None:
        return store.genome if store else genome
    problem = disagreement(store.genome, genome.chromosomes)
    if problem or genome.name != store.genome.name:
        raise InputError(
            f"{store.location} holds {store.genome.name}, and --genome {given} is another "
            f"assembly{f': {problem}' if problem else ''}. Use a new store."
        )
    return store.genome


def stored_species(store: Store | None) -> str | None:
    """The species that an earlier ingest chose, from input that mixed two."""
    chosen = (
        run.recipe.parameters.get("species") for run in (store.runs("ingest") if store else ())
    )
    return next((species for species in chosen if isinstance(species, str)), None)


def resolve_species(given: str | None, genome: Genome | None) -> str:
    species = species_of(given) if given else ""
    if given and not species:
        known = ", ".join(dict.fromkeys(ASSEMBLIES.values()))
        raise InputError(f"--species {given} is not one of {known}.")
    if species and genome and species_of(genome.name) not in ("", species):
        raise InputError(f"--species {given} and the genome {genome.name} disagree.")
    return species


def resolve_genome(
    stated: Genome | None, files: list[Surveyed], species: str
) -> tuple[Genome, list[BadFile]]:
    """The genome, which the commonest header gives if nothing else does; and files of another."""
    # Files with one header share one tuple, and hashing each afresh would be slow.
    headers = {id(s.declared): s for file in reversed(files) for s in file.sources if s.declared}
    uses = Counter(id(file.sources[0].declared) for file in files)
    totals = Counter[object]()
    for key, source in headers.items():
        totals[source.declared] += uses[key]
    declaring = sorted(
        headers.values(), key=lambda source: (-totals[source.declared], source.shown)
    )
    genome = stated
    if genome is None:
        if not declaring:
            raise InputError(
                f"{files[0].input.shown} does not say which genome it was mapped to. Give "
                f"--genome: a file of chromosome sizes, or one of {', '.join(ASSEMBLIES)}."
            )
        genome = declared_genome(declaring[0].declared, declaring[0].shown, species)
        logger.info("Genome: %s, from the header of %s.", genome.name, declaring[0].shown)
    judged = {
        sizes: disagreement(genome, sizes, species) for sizes in {s.declared for s in declaring}
    }
    problems = {key: judged[source.declared] for key, source in headers.items()}
    strangers = []
    for file in files:
        if problem := next(
            filter(None, (problems.get(id(s.declared)) for s in file.sources)), None
        ):
            message = (
                f"{file.input.shown} was mapped to another assembly than {genome.name}: in its "
                f"header {problem}. Correct --genome, or give that file a store of its own."
            )
            strangers.append(BadFile(file.input.shown, message))
    return genome, strangers


def require_bins(genome: Genome, resolution: int) -> None:
    if (bins := genome.offsets(resolution)[-1]) > MAX_BINS:
        raise InputError(
            f"At {format_size(resolution)}, {genome.name} has {bins:,} bins, and the limit is "
            f"{MAX_BINS:,}. Use a coarser --resolution, such as 1Mb or 100kb."
        )

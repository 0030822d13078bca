"""A file's chromosome names against a genome's."""

from dataclasses import dataclass, field
from functools import cached_property

from hiczarr.errors import InputError
from hiczarr.formats.assemblies import ASSEMBLIES, assembly, is_unplaced, species_of, split_name
from hiczarr.formats.contacts.ledger import KEPT, Reason
from hiczarr.genome import Genome


@dataclass
class Matcher:
    genome: Genome
    species: str = ""
    """Needed only where the genome is no known assembly and the input has two species."""
    _found: dict[str, tuple[int, int]] = field(default_factory=dict)
    _met: str = ""

    def match(self, name: str, shown: str) -> tuple[int, int]:
        """The chromosome's index and `KEPT`, or 0 and the reason to drop its rows."""
        if name not in self._found:
            self._found[name] = self._match(name, shown)
        return self._found[name]

    @cached_property
    def _indexes(self) -> dict[tuple[str, str], int]:
        return {split_name(c.name): i for i, c in enumerate(self.genome.chromosomes)}

    def _match(self, name: str, shown: str) -> tuple[int, int]:
        if name in ("!", "*", "."):
            return 0, Reason.UNMAPPED
        tag, key = split_name(name)
        if (tag, key) in self._indexes:
            return self._indexes[tag, key], KEPT
        if tag and not self._is_own_species(name, tag, shown):
            return 0, Reason.OTHER_SPECIES
        alike = [
            index
            for (own_tag, own_key), index in self._indexes.items()
            if own_key == key and (not tag or species_of(own_tag) in ("", species_of(tag)))
        ]
        if len(alike) == 1:
            return alike[0], KEPT
        if is_unplaced(name):
            return 0, Reason.UNPLACED_CONTIG
        whole = assembly(self.genome.name).chromosomes if self.genome.name in ASSEMBLIES else ()
        if any(split_name(c.name)[1] == key for c in whole):
            return 0, Reason.CHROMOSOME_LEFT_OUT
        return 0, Reason.UNKNOWN_CHROMOSOME

    def _is_own_species(self, name: str, tag: str, shown: str) -> bool:
        own, species = species_of(self.genome.name) or self.species, species_of(tag)
        known = tag in ASSEMBLIES and self.genome.name in ASSEMBLIES
        if known and species == own and tag != self.genome.name:
            raise InputError(
                f"{shown} names a chromosome {name!r}, but the genome is {self.genome.name}. "
                f"That is another assembly: use --genome {tag}."
            )
        if own:
            return species == own
        if tagged := {species_of(own_tag) for own_tag, _ in self._indexes} - {""}:
            return species in tagged
        self._met = self._met or species
        if self._met != species:
            raise InputError(
                f"{shown}: the input holds both {self._met} and {species} chromosomes. Say which "
                f"the genome is, with --species {self._met} or --species {species}."
            )
        return True

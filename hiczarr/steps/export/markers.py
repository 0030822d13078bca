"""The files of `export --to markers`: contacts, regions, compartments, genes and names."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from hiczarr.errors import InputError
from hiczarr.execution.job import Job
from hiczarr.formats.genes import read_gene_lists
from hiczarr.formats.tsv import write_bed, write_bedpe, write_tsv
from hiczarr.steps.markers import Markers
from hiczarr.steps.markers.naming import LEAST_LOCI, GeneTests
from hiczarr.steps.markers.scores import differences
from hiczarr.steps.score import COARSEST, stored_scores
from hiczarr.steps.score.annotation import File, Genes
from hiczarr.steps.score.result import Scores
from hiczarr.text import counted, listed

NAME_COLUMN = "marker_type"

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class MarkerFiles:
    """The user's annotation, or else that of the store's newest scores."""

    job: Job
    track: File
    genes_file: File
    lists_file: File

    @cached_property
    def genes(self) -> Genes | None:
        if self.genes_file:
            return Genes.read(self.genes_file, self.job.store.genome)
        stored = (stored_scores(self.job.store, kind) for kind in ("genes", "compartments"))
        return next((s.annotation.genes for s in stored if s and s.annotation.genes), None)

    @cached_property
    def lists(self) -> dict[str, list[str]] | None:
        if not self.lists_file:
            return None
        if self.genes is None:
            raise InputError("--marker-genes needs --genes, to say where each gene lies.")
        return read_gene_lists(Path(self.lists_file).expanduser(), self.genes.names)

    @property
    def names(self) -> list[str]:
        """The files of a folder."""
        names = ["markers.bedpe", "markers.bed"]
        if self.job.store.resolution > COARSEST["compartments"][0] and not self.lists:
            return names
        names += ["compartments.tsv", *["genes.tsv"] * bool(self.genes)]
        return names + ["types.tsv", "names.tsv"] * bool(self.lists)

    def write_contacts(self, found: Markers, path: Path) -> str:
        if path.suffix == ".bedpe":
            write_bedpe(path, self._with_genes(found.contacts, "1", "2"))
            return counted(len(found.contacts), "marker contact")
        write_bed(path, self._with_genes(found.regions, ""))
        return counted(len(found.regions), "marker region")

    def write_scores(
        self, scores: Scores, by: str, groups: Mapping[str, np.ndarray], folder: Path, fdr: float
    ) -> tuple[list[str], dict[str, str | None]]:
        """Gives what was written, in words, and any names of the groups."""
        job, genes = self.job, self.genes
        table = differences(job, scores, groups).table(fdr).drop(columns="name")
        write_tsv(folder / "compartments.tsv", self._with_genes(table, ""))
        held = [counted(len(table), "differential compartment")]
        if genes is None:
            return held, {}
        tests = GeneTests.of(job, groups, genes, self.track)
        write_tsv(folder / "genes.tsv", table := tests.table(fdr))
        held.append(counted(len(table.drop_duplicates(["group", "gene"])), "differential gene"))
        if not self.lists:
            return held, {}
        naming = tests.name(self.lists, fdr)
        if short := [name for name in self.lists if name not in set(naming.ranking["type"])]:
            logger.warning(
                "Leaving out the lists with genes at under %d loci that have contacts: %s.",
                *(LEAST_LOCI, listed(map(repr, short))),
            )
        write_tsv(folder / "types.tsv", naming.ranking)
        write_tsv(folder / "names.tsv", {by: naming.names, NAME_COLUMN: naming.names.values()})
        return held, naming.names

    def _with_genes(self, table: pd.DataFrame, *ends: str) -> pd.DataFrame:
        if self.genes is None:
            return table
        genes = self.genes.frame(self.job.store.genome)
        return table.assign(**{f"genes{end}": genes_under(table, end, genes) for end in ends})


def genes_under(table: pd.DataFrame, end: str, genes: pd.DataFrame) -> list[str]:
    """For each row's interval, the genes that overlap it with commas between, or a full stop."""
    by_chromosome = {
        name: tuple(part[column].to_numpy() for column in ("start", "end", "gene"))
        for name, part in genes.groupby("chrom")
    }
    intervals = list(zip(*(table[f"{c}{end}"] for c in ("chrom", "start", "end")), strict=True))
    found = {}
    for chromosome, first, stop in set(intervals):
        starts, stops, names = by_chromosome.get(chromosome, np.empty((3, 0)))
        found[chromosome, first, stop] = ",".join(names[(starts < stop) & (stops > first)]) or "."
    return [found[interval] for interval in intervals]

"""Which chromosomes are autosomes, and what `--chromosomes` takes."""

import pytest

from hiczarr.errors import InputError
from hiczarr.formats.assemblies import load_genome
from hiczarr.genome import Chromosome, Genome


def genome_of(names):
    return Genome("custom", tuple(Chromosome(name, 10**7) for name in names.split()))


def names_of(chromosomes):
    return " ".join(chromosome.name for chromosome in chromosomes)


@pytest.mark.parametrize(
    ("autosomes", "others"),
    [
        ("chr1 chr2", "chrX chrY chrM"),
        ("1 2 2A", "X Y MT"),
        ("chr1 chr33", "chrZ chrW"),
        ("chr2L chr3R chr4", "chrX chrXHet chrXL"),
        ("chrI chrV", "chrX"),
        ("chrI chrIX chrX chrXI chrXVI", "chrM"),
        ("Chr01 NW_0012 LG3", "ChrX1 ChrY5 LGX"),
        ("mm10_chr1 chr1(mat)", "mm10_chrX chrX(mat) chrX_pat Chromosome_Z"),
        ("chrX", ""),
    ],
)
def test_sex_chromosomes_are_known_by_name(autosomes, others):
    assert names_of(genome_of(f"{autosomes} {others}").autosomes) == autosomes


@pytest.mark.parametrize(("assembly", "count"), [("hg19", 22), ("hg38", 22), ("mm10", 19)])
def test_numbered_sex_chromosomes_are_known_by_length(assembly, count):
    lengths = [c.length for c in load_genome(assembly).chromosomes][: count + 2]
    numbered = Genome("custom", tuple(Chromosome(str(n), x) for n, x in enumerate(lengths, 1)))
    assert len(numbered.autosomes) == count


@pytest.mark.parametrize(
    ("given", "recorded"),
    [
        (None, "all"),
        ("Autosomes, x", "all"),
        ("1-3", "autosomes"),
        ("chr3,chr1,1", "chr1,chr3"),
        (["X", 2], "chr2,chrX"),
        ("chr2-chr3", "chr2,chr3"),
    ],
)
def test_a_choice_has_one_spelling(given, recorded):
    genome = genome_of("chr1 chr2 chr3 chrX chrY")
    assert genome.choice(given) == recorded
    assert genome.choose(recorded) == genome.choose(given)


@pytest.mark.parametrize(("given", "message"), [("Y", "Leave"), ("1-4", "'4'"), (",", "none")])
def test_a_bad_choice_is_named(given, message):
    with pytest.raises(InputError, match=message):
        genome_of("chr1 chr2 chr3 chrX chrY").choose(given)

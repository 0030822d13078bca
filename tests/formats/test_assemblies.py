import bioframe
import pytest

from hiczarr.errors import InputError
from hiczarr.formats.assemblies import (
    ASSEMBLIES,
    Matcher,
    assembly,
    chromosome_index,
    declared_genome,
    disagreement,
    load_genome,
)
from hiczarr.formats.contacts.rows import KEPT, Reason
from hiczarr.genome import Chromosome, Genome


@pytest.mark.parametrize("name", [name for name in ASSEMBLIES if name != "danRer11"])
def test_assemblies_are_those_of_bioframe(name):
    expected = bioframe.assembly_info(name).chromsizes
    assert {c.name: c.length for c in load_genome(name.upper()).chromosomes} == dict(expected)


def test_danrer11_is_not_danrer10():
    assert assembly("danRer11").chromosomes[0] == Chromosome("chr1", 59_578_282)


@pytest.mark.parametrize("name", ASSEMBLIES)
def test_a_header_is_known_by_its_lengths_in_any_order_and_spelling(name):
    sizes = [Chromosome(c.name.removeprefix("chr"), c.length) for c in assembly(name).chromosomes]
    header = [*reversed(sizes[:5]), Chromosome("GL000192.1", 547496)]
    assert declared_genome(header, "f") == assembly(name)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *((name, (0, KEPT)) for name in ("1", "Chr1", "mm10_chr1", "mouse_ch1", "GRCm38___1")),
        *((name, (0, KEPT)) for name in ("NC_000067.6", "CM000994.2", "NC_000067", "Chr01")),
        *(
            (name, (0, KEPT))
            for name in ("1(mat)", "chr1_PATERNAL", "1b", "chr1_hap2", "B6#1#chr1")
        ),
        ("chrX(pat)", (19, KEPT)),
        ("NC_000001.11", (0, Reason.OTHER_SPECIES)),
        ("chr2A", (0, Reason.UNKNOWN_CHROMOSOME)),
        ("chr6_cox_hap2", (0, Reason.UNPLACED_CONTIG)),
        ("MT", (21, KEPT)),
        ("human_chr1", (0, Reason.OTHER_SPECIES)),
        ("hg38_chr1", (0, Reason.OTHER_SPECIES)),
        ("chr1_GL456210_random", (0, Reason.UNPLACED_CONTIG)),
        ("JH584304.1", (0, Reason.UNPLACED_CONTIG)),
        ("chr21", (0, Reason.UNKNOWN_CHROMOSOME)),
        ("!", (0, Reason.UNMAPPED)),
    ],
)
def test_names_meet_the_genome(name, expected):
    assert Matcher(assembly("mm10")).match(name, "f") == expected


def test_prefixes_of_another_genome_are_refused():
    with pytest.raises(InputError, match="use --genome mm10"):
        Matcher(assembly("mm9")).match("mm10_chr1", "f")
    with pytest.raises(InputError, match="use --genome hg38"):
        Matcher(assembly("hg19")).match("NC_000001.11", "f")
    matcher = Matcher(Genome("custom", (Chromosome("chr1", 9),)))
    matcher.match("human_chr1", "f")
    with pytest.raises(InputError, match="--species human or --species mouse"):
        matcher.match("mouse_chr1", "f")


def test_haplotypes_are_folded_unless_the_genome_has_them():
    copies = [Chromosome(f"{n}({p})", 249250621) for n in "1" for p in ("mat", "pat")]
    assert declared_genome(copies, "f") == assembly("hg19")
    assert "249,250,621" in disagreement(assembly("hg38"), copies)
    diploid = Genome("custom", (Chromosome("1a", 9), Chromosome("1b", 9)))
    assert [chromosome_index(diploid, name) for name in ("chr1a", "1b", "2a")] == [0, 1, None]


def test_lengths_may_be_written_as_floats(tmp_path):
    (tmp_path / "sizes").write_text("chr1\t5200000.0\nchr2\t4e+06\n")
    assert [c.length for c in load_genome(tmp_path / "sizes").chromosomes] == [5_200_000, 4_000_000]


def test_a_sizes_file_keeps_its_order_and_leaves_out_scaffolds(tmp_path):
    path = tmp_path / "sizes.csv"
    path.write_text("\ufeffchrom,size\r\n2,243199373\r\n\r\nchrUn_gl000220,161802\r\n1,249250621")
    chromosomes = Chromosome("2", 243199373), Chromosome("1", 249250621)
    assert load_genome(path) == Genome("hg19", chromosomes)
    assert Matcher(load_genome(path)).match("chr3", "f") == (0, Reason.CHROMOSOME_LEFT_OUT)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("chr1\t9\nchr2\tlong\n", "line 2"),
        ("chr1\t249,250,621\n", "line 1"),
        ("chr1\t249 250 621\n", "line 1"),
        ("chr1\t5.000\n", "line 1"),
        ("chr1\tNA\nchr2\t9\n", "line 1"),
        ("chr1\t9\n1\t9\n", "twice"),
        ("chr1\t0\n", "length of chr1"),
        ("a/b\t5\n", "cannot name"),
        ("", "0 chromosomes"),
        ("".join(f"s{i}\t5\n" for i in range(501)), "501 chromosomes"),
    ],
    ids=range(10),
)
def test_bad_sizes_files_are_refused(tmp_path, text, message):
    (tmp_path / "sizes").write_text(text)
    with pytest.raises(InputError, match=message):
        load_genome(tmp_path / "sizes")

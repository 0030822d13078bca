import gzip

import numpy as np
import pytest

from hiczarr.errors import InputError
from hiczarr.formats.fasta import cpg_density
from hiczarr.formats.genes import read_gene_lists, read_genes
from hiczarr.genome import Chromosome, Genome
from hiczarr.steps.score.annotation import Genes

GENOME = Genome("custom", (Chromosome("chr1", 9000), Chromosome("chr2", 4500)))
GENES = [["chr1", 100, 900, "Sox9"], ["chr1", 2000, 2500, "A;1"], ["chr2", 0, 700, "Mbp"]]
FILES = {
    "bed": "chr2\t0\t700\tMbp\t0\t+\nchr1\t100\t500\tSox9\t0\t-\nchr1\t300\t900\tSox9\t0\t-\n"
    "chr1\t2000\t2500\tA;1\t0\t+\nchrUn_1\t5\t9\tLost\t0\t+\n",
    "csv": "Symbol,Chromosome,Start,End,id\nSox9,1,100,900,ENS1\nA;1,1,2000,2500,ENS2\n"
    "Mbp,2,0,700,ENS3\n",
    "gencode": '##provider: x\nchr1\tH\tgene\t101\t900\t.\t-\t.\tgene_id "E1"; gene_name "Sox9";\n'
    'chr1\tH\texon\t1\t9000\t.\t-\t.\tgene_id "E1"; gene_name "Sox9"; note "#1";\n'
    'chr1\tH\tgene\t2001\t2500\t.\t+\t.\tgene_id "E2"; havana_gene "H2"; gene_name "A%3B1";\n'
    'chr2\tH\tgene\t1\t700\t.\t+\t.\tgene_id "Mbp";\n',
    "ucsc": 'chr1\tr\texon\t101\t200\t.\t-\t.\tgene_id "Sox9"; transcript_id "T1";\n'
    'chr1\tr\texon\t801\t900\t.\t-\t.\tgene_id "Sox9"; transcript_id "T1";\n'
    'chr1\tr\tCDS\t2001\t2500\t.\t+\t0\tgene_id "A%3B1"; transcript_id "T2";\n'
    'chr2\tr\texon\t1\t700\t.\t+\t.\tgene_id "Mbp"; transcript_id "T3";\n',
    "gff3": "##gff-version 3\r\n1\te\tchromosome\t1\t9000\t.\t.\t.\tID=chr:1;Name=1\r\n###\r\n"
    "1\te\tgene\t101\t900\t.\t-\t.\tID=gene:E1;Name=Sox9\r\n"
    "1\te\tmRNA\t101\t900\t.\t-\t.\tID=t1;Parent=gene:E1;Name=Sox9-201\r\n"
    "1\te\tncRNA_gene\t2001\t2500\t.\t+\t.\tID=gene:E2;Name=A%3B1\r\n"
    "2\te\tgene\t1\t700\t.\t+\t.\tID=gene:E3;Name=Mbp\r\n##FASTA\r\n>1\r\nACGT\r\n",
}


@pytest.mark.parametrize("kind", FILES)
def test_every_format_gives_the_same_genes(tmp_path, kind):
    (tmp_path / "genes.gz").write_bytes(gzip.compress(FILES[kind].encode()))
    found = read_genes(tmp_path / "genes.gz", GENOME)
    assert found[["chrom", "start", "end", "name"]].to_numpy().tolist() == GENES


def test_a_name_at_two_loci_stays_two_genes(tmp_path):
    (tmp_path / "x.bed").write_text("chr1\t0\t10\tU6\nchr1\t50\t60\tU6\n")
    frame = Genes.read(tmp_path / "x.bed", GENOME).frame(GENOME)
    assert frame["gene"].to_dict() == {"U6": "U6", "U6_chr1:50": "U6"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FILES["bed"] + "chr2\t8000\t8100\tFar\t0\t+\n", "for another assembly"),
        ("chr1\t100\t500\t0.5\n", "names no genes"),
        ("chr1\te\texon\t1\t5\t.\t+\t.\t.\n", "names no genes"),
        (FILES["gencode"] + "chr1\tH\tgene\t10", "not sound GTF"),
        ("scaffold7\t1\t5\tA\n", "no chromosome of"),
    ],
)
def test_unusable_genes_are_refused(tmp_path, text, message):
    (tmp_path / "x").write_text(text)
    with pytest.raises(InputError, match=message):
        read_genes(tmp_path / "x", GENOME)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("x.tsv", "type\tgene\nglia\tSOX9\nglia\tMbp\nglia\tAbsent\nT cell\tCd3e\nT cell\tLck\n"),
        ("x.csv", "glia,Sox9\nGlia,Mbp\nT cell,Cd3e\nT cell,Lck\n"),
        ("x.csv", "Sox9,glia\nMbp,glia\nCd3e,T cell\nLck,T cell\n"),
        ("x.csv", 'Markers\nglia,"Sox9, Mbp"\nT cell,"Cd3e, Lck"\n'),
        ("x.csv", "glia,T cell\nSox9,Cd3e\nMbp,Lck\nAbsent,\n"),
        ("x.gmt", "glia\tas Lck is not\tSox9\tMbp\nT cell\tna\tCd3e\tLck\n"),
        (
            "x.tsv",
            "species\tofficial gene symbol\tcell type\tnicknames\nMm\tSox9\tglia\tLck\n"
            "Mm\tMbp\tglia\t\nMm\tCd3e\tT cell\t\nMm\tLck\tT cell\tx\n",
        ),
    ],
)
def test_marker_lists_are_read_in_any_layout(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    found = read_gene_lists(tmp_path / name, ["Sox9", "Mbp", "Cd3e", "Lck"])
    assert found == {"glia": ["Sox9", "Mbp"], "T cell": ["Cd3e", "Lck"]}


def test_marker_lists_of_other_names_are_refused(tmp_path):
    (tmp_path / "x.tsv").write_text("type\tgene\nglia\tENSG0001\n")
    with pytest.raises(InputError, match="whose names are like Sox9"):
        read_gene_lists(tmp_path / "x.tsv", ["Sox9"])


def test_cpg_density_from_a_masked_and_wrapped_sequence(tmp_path):
    sequence = "N" * 3000 + "acgt" * 375 + "N" * 1500 + "AAAAAAAACG" * 300
    lines = "\n".join(sequence[at : at + 61] for at in range(0, 9000, 61))
    path = tmp_path / "x.fa.gz"
    path.write_bytes(gzip.compress(f">1 the first\n{lines}\n>Un_1\nCG\n".encode()))
    np.testing.assert_allclose(cpg_density(path, GENOME, 3000), [np.nan, 0.25, 0.1, np.nan, np.nan])
    assert list(tmp_path.iterdir()) == [path]
    path.write_bytes(gzip.compress(f">chr2\n{lines}\n".encode()))
    with pytest.raises(InputError, match="another assembly"):
        cpg_density(path, GENOME, 3000)

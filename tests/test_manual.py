"""The manual's commands run as printed, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

PROJECT = Path(__file__).parents[1]
PAGES = [PROJECT / "README.md", PROJECT / "schemas/README.md", *sorted(PROJECT.glob("docs/*.md"))]


def follow(page, cli):
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", page.read_text(), re.S):
        if language == "python":
            exec(block, {})
        for line in block.splitlines():
            if line.startswith("hiczarr "):
                cli(*shlex.split(line, comments=True)[1:])


def test_the_tutorial(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow(PROJECT / "docs/tutorial.md", cli)
    answers = pd.read_csv("new-types.tsv", sep="\t").merge(
        pd.read_csv("new-cells/truth.tsv", sep="\t")
    )
    assert (answers.best == answers.iloc[:, -1]).mean() > 0.8
    assert Path("atlas.html").stat().st_size > 100_000


def test_the_readme(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The README is written for real cells, so simulated ones stand in under its names.
    cli("simulate", ".", "--cells", 45)
    cli("simulate", "other", "--cells", 5, "--seed", 1)
    Path("other/contacts").rename("new-contacts")
    page = Path("README.md")
    page.write_text((PROJECT / "README.md").read_text().replace("hg19", "chrom.sizes"))
    follow(page, cli)
    assert len(pd.read_csv("new-types.tsv", sep="\t")) == 5


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    broken = []
    for link in re.findall(r"\]\((?!http)([^)\s]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        headings = (
            re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor and target.exists() else []
        )
        anchors = [
            re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
        ]
        if not target.exists() or (anchor and anchor not in anchors):
            broken.append(link)
    assert not broken

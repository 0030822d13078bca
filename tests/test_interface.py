"""The command line and the Python API are one interface, and its reference is current."""

import inspect
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import hiczarr
from hiczarr.steps import VERBS
from hiczarr.text import visible

PROJECT = Path(__file__).parents[1]
HEAVY = {"numba", "zarr", "dask", "scipy", "sklearn", "pandas", "h5py", "keras", "matplotlib"}


@pytest.mark.parametrize("name", VERBS)
def test_a_command_has_an_example_and_a_twin_with_the_same_defaults(name, cli):
    assert f"hiczarr {name}" in cli(name, "--help").out.partition("Example")[2]
    command = inspect.signature(getattr(import_module(f"hiczarr.cli.{name}"), name)).parameters
    verb = getattr(hiczarr, name)
    assert inspect.getdoc(verb)
    for option, twin in inspect.signature(verb).parameters.items():
        if option in command and inspect.Parameter.empty not in (
            twin.default,
            command[option].default,
        ):
            assert str(twin.default or None) == str(command[option].default or None), option
    if name not in ("simulate", "demo"):
        assert getattr(hiczarr.Study, name) is verb


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "hiczarr", *map(str, arguments)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


def test_help_imports_nothing_heavy():
    assert not imported_by("--help") & {*HEAVY, "numpy", "pydantic"}


def test_a_command_with_nothing_to_do_imports_nothing_heavy(study):
    hiczarr.impute(study)
    assert not imported_by("impute", study) & HEAVY


def test_version_and_completion(cli):
    assert cli("--version").out == f"hiczarr {hiczarr.__version__}\n"
    assert "--install-completion" in cli("--help").out


def test_a_missing_store_is_one_message(cli, tmp_path):
    assert cli("info", tmp_path / "absent", fails=True).err.count("\n") == 1
    assert not (tmp_path / "absent").exists()


def test_the_generated_reference_is_current(tmp_path):
    subprocess.run(
        [sys.executable, PROJECT / "scripts/generate_reference.py", tmp_path], check=True
    )
    fresh = {path.relative_to(tmp_path): path.read_text() for path in tmp_path.rglob("*.json")}
    kept = {
        path.relative_to(PROJECT): path.read_text() for path in PROJECT.glob("schemas/**/*.json")
    }
    assert fresh == kept, "run scripts/generate_reference.py"
    # Word by word, since how help is wrapped depends on typer's version.
    words = [(root / "docs/commands.md").read_text().split() for root in (tmp_path, PROJECT)]
    options = [{word for word in text if word.startswith("--")} for text in words]
    assert options[0] == options[1], "run scripts/generate_reference.py"


def test_a_study_shows_itself_and_users_text_stays_text(study, cli):
    opened = hiczarr.open(study)
    cells = opened.cells()[["cell"]].assign(**{"<b>[red]x": "y"})
    opened.cells(cells=cells)
    assert "60 cells" in opened._repr_html_()
    assert "&lt;b&gt;[red]x" in opened._repr_html_()
    assert "<b>[red]x" in cli("info", study).out
    assert visible("\x1b[31m\u202e") == r"\x1b[31m\u202e"


def test_nouns_read_what_verbs_made(study, caplog, tmp_path):
    opened = hiczarr.open(study)
    with pytest.raises(hiczarr.HiczarrError, match="no result of `embed`"):
        opened.embedding()
    made = opened.embed(method="decay")
    opened.ingest(hiczarr.simulate(tmp_path / "more", cells=2, seed=5).contacts)
    assert opened.embedding().frame().equals(made.frame())
    assert "outdated: 2 cells were added" in caplog.text

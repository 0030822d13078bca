"""What a report is made of, before any of it is drawn."""

from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Literal

from hiczarr.genome import spaced_size
from hiczarr.schema.evaluation import Estimate
from hiczarr.schema.store import Run

if TYPE_CHECKING:
    from hiczarr.reporting.chart import Chart
    from hiczarr.reporting.explorer import CellData, Column, Explorer


_PIXELS_PER_INCH = 100


@dataclass(frozen=True)
class Finding:
    """One thing that a reader should know, in a sentence or two."""

    text: str
    warning: bool = False
    section: str = ""
    """The key of the section that it comes from."""


@dataclass(frozen=True)
class Headline:
    value: str
    meaning: str


@dataclass(frozen=True)
class Picture:
    """A drawn plot: SVG in base64, and its size in pixels."""

    source: str
    width: int
    height: int


@dataclass(frozen=True)
class Plot:
    kind: ClassVar[str] = "plot"

    name: str
    """Its key in `Report.figures`, and its file name when saved."""
    title: str
    caption: str
    draw: "Callable[[], Chart]"
    """Picklable, since sections are gathered in other processes."""
    explorer: "Explorer | None" = None
    """What replaces the picture where scripts run."""

    def picture(self) -> Picture:
        figure = self.draw()
        width, height = (round(side * _PIXELS_PER_INCH) for side in figure.get_size_inches())
        # An explorer saves its own figure, so its picture need only be sharp on a screen.
        svg = figure.svg(_PIXELS_PER_INCH) if self.explorer else figure.svg()
        return Picture(b64encode(svg).decode(), width, height)


@dataclass(frozen=True)
class Value:
    """A number in a table, with its interval or another remark beneath it."""

    text: str
    remark: str = ""


Entry = str | int | Value


@dataclass(frozen=True)
class Table:
    kind: ClassVar[str] = "table"

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Entry]]
    caption: str = ""
    width: Literal["half", "full"] = "full"
    folded: bool = False


@dataclass(frozen=True)
class Passage:
    """Text to copy: a paragraph, or lines for a shell."""

    kind: ClassVar[str] = "passage"

    title: str
    text: str
    caption: str = ""
    code: bool = False


@dataclass(frozen=True)
class CellTable:
    """The page's cells and all their columns, to search, sort and save."""

    kind: ClassVar[str] = "cells"

    title: str
    caption: str = ""


Block = Plot | Table | Passage | CellTable


@dataclass
class Section:
    key: str
    title: str
    introduction: str = ""
    outdated: Sequence[str] = ()
    """What has changed in the store since its result was made."""
    background: bool = False
    """Whether its findings come after those of other sections."""
    blocks: list[Block] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    headlines: list[Headline] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    """Those that it shows. The provenance says how they were made."""
    columns: "list[Column]" = field(default_factory=list)
    """What it says of each cell, for the table of cells and the colours of the maps."""
    methods: list[str] = field(default_factory=list)
    """Sentences for the methods paragraph, on work that was done for the page alone."""

    @property
    def plots(self) -> list[Plot]:
        return [block for block in self.blocks if isinstance(block, Plot)]

    def find(self, text: str) -> None:
        self.findings.append(Finding(text, False, self.key))

    def warn(self, text: str) -> None:
        self.findings.append(Finding(text, True, self.key))


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    sections: Sequence[Section]
    cells: "CellData | None" = None

    @property
    def findings(self) -> list[Finding]:
        """Warnings first, and each said once."""
        found: dict[str, Finding] = {}
        for section in sorted(self.sections, key=lambda section: section.background):
            for finding in section.findings:
                found.setdefault(finding.text, finding)
        return sorted(found.values(), key=lambda finding: not finding.warning)

    @property
    def plots(self) -> list[Plot]:
        return [plot for section in self.sections for plot in section.plots]


def bins_and_distance(resolution: int | None, max_distance: int | None) -> str:
    bins = f" in {spaced_size(resolution)} bins" if resolution else ""
    return bins + (f" up to a distance of {spaced_size(max_distance)}" if max_distance else "")


def estimated(estimate: Estimate | None) -> Value:
    if estimate is None:
        return Value("–")
    return Value(f"{estimate.value:z.3f}", estimate.interval)

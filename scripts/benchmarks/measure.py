"""Timing a command, and the memory of all its processes."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import psutil

HICZARR = Path(sys.executable).with_name("hiczarr")


@dataclass(frozen=True)
class Cost:
    seconds: float
    memory: float
    """The peak of resident memory, summed over processes, in bytes."""
    output: str = ""

    def __add__(self, other: Self) -> "Cost":
        return Cost(self.seconds + other.seconds, max(self.memory, other.memory), other.output)

    def __str__(self) -> str:
        digits = 2 if self.seconds < 3 else 1 if self.seconds < 100 else 0
        memory = f", {self.memory / 1e9:.2f} GB" if self.memory else ""
        return f"{self.seconds:.{digits}f} s{memory}"

    @property
    def json(self) -> Any:
        return json.loads(self.output)


def measure(*command: object) -> Cost:
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    os.sync()  # So that no command pays for the one before.
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = psutil.Popen(list(map(str, command)), stdout=output, env=environment)
        peak, family, looks = 0, [process], 0
        while process.poll() is None:
            with suppress(psutil.Error):
                if looks % 25 == 0:
                    family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            looks += 1
            time.sleep(0.02)
        seconds = time.perf_counter() - started
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args[:8])
        output.seek(0)
        return Cost(seconds, peak, output.read())


def hiczarr(*arguments: object) -> Cost:
    return measure(HICZARR, *arguments)

"""The timer, CSV writer and argument parser of all benchmarks, on the standard library alone."""

import argparse
import csv
import math
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path

type Row = Mapping[str, object]


@dataclass(frozen=True)
class Timing[Result]:
    """The seconds of each call of a function, and the result of the last call."""

    samples: list[float]
    result: Result

    @property
    def seconds(self) -> float:
        """The median of `samples`."""
        return statistics.median(self.samples)


def time_calls[Result](
    function: Callable[[], Result],
    *,
    min_count: int = 1,
    min_seconds: float = 0,
    clock: Callable[[], float] = time.perf_counter,
) -> Timing[Result]:
    """Call `function` at least `min_count` times, and until the calls total `min_seconds`."""
    samples = []
    while True:
        start = clock()
        result = function()
        samples.append(clock() - start)
        if len(samples) >= min_count and sum(samples) >= min_seconds:
            return Timing(samples, result)
        del result  # or the next call would run while this result still holds its memory


def read_peak_gigabytes() -> float:
    """The peak resident memory of this process (Linux)."""
    kibibytes = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return int(kibibytes) * 1024 / 1e9


def _format_cell(value: object, decimals: int | None) -> object:
    if not isinstance(value, Real) or isinstance(value, Integral):
        return value
    if math.isnan(value):
        return ""
    return float(value) if decimals is None else round(float(value), decimals)


def write_rows(
    rows: Iterable[Row], path: Path, *, decimals: int | None = None, append: bool = False
) -> None:
    """Print each of `rows` and write it to the CSV file `path` as soon as it is produced.

    An interrupted run therefore keeps its finished rows. The columns are the union of the rows'
    keys, and NaN is an empty cell. With `append`, the rows that are already in `path` are kept.
    """
    table: list[Row] = []
    if append and path.exists():
        with path.open(newline="", encoding="utf-8") as file:
            table.extend(csv.DictReader(file))
    for row in rows:
        table.append({name: _format_cell(value, decimals) for name, value in row.items()})
        print(*table[-1].values(), sep="\t", flush=True)
        columns = list(dict.fromkeys(name for each in table for name in each))
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, columns, lineterminator="\n")
            writer.writeheader()
            writer.writerows(table)


def build_parser(
    description: str | None, output_help: str = "the CSV file to write"
) -> argparse.ArgumentParser:
    """A parser with the option `--output`, whose help shows `description` as it is written."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("-o", "--output", type=Path, required=True, help=output_help)
    return parser

"""Measure the batch methods on public data, and write docs/methods-measured.md.

python -m benchmarks.methods DATA_FOLDER [--only SECTION]
"""

import argparse
import importlib
import os
import platform
import sys
import time
from importlib.metadata import version
from pathlib import Path

from threadpoolctl import threadpool_limits

SECTIONS = [
    "adoa",
    "vertex_weighted",
    "costs",
    "f_measure",
    "scale",
    "lmdwng",
    "sparc",
    "hunt",
]
PAGE = Path(__file__).parents[2] / "docs" / "methods-measured.md"

OPENING = """\
# The batch methods, measured

`python -m benchmarks.methods DATA_FOLDER` writes this page, verdicts included; `--only SECTION`
prints one section. [methods.md](methods.md) describes the methods. This run took {minutes:.0f}
minutes on one of {cores} {machine} cores, with Python {python} and scikit-learn {sklearn}.

Each method has one set of defaults for all tables. Those of ADOA, of the hypergraph learners
(plain, vertex-weighted and cost-sensitive) and of SPARC were chosen in trials on the data that is
measured here. That favours them: expect less on your own data."""

DATA = """\
## The data

The data is public and is not part of this repository. The labels are its creators'. Each table is
a Parquet file with one row a case, whose column `label` is 1 for the rare class and 0 otherwise.

| In `DATA_FOLDER` | Holds | Created by |
| --- | --- | --- |
| `tables/odds/NAME.parquet` | outlier tables | Rayana 2016 (ODDS), from the UCI donors' data |
| `tables/nasa/NAME.parquet` | NASA MDP defect sets, in the cleaned form D'' | NASA; Shepperd, \
Song, Sun and Mair 2013 |
| `tables/ck/NAME.parquet` | defect sets of CK metrics; 1 is a class with any bug | Jureczko and \
Madeyski 2010 |
| `tables/keel/NAME.parquet` | imbalanced sets of the KEEL repository | Alcalá-Fdez et al. 2011 |
| `tables/uci/NAME.parquet` | iris, wine and newthyroid; `label` is a class code | Fisher; Forina \
et al.; Coomans |
| `graphs/NAME/` | Cora and Citeseer, as `edges.parquet`, `classes.parquet` and `features.npz` | \
Sen et al. 2008 |
| `darpa98_edges.parquet` | a week of connections: source, destination, time, and the truth in \
`label` and `category` | Lippmann et al. 2000; Bhatia et al. 2020 |"""


def measure(name: str, data: Path) -> str:
    module = importlib.import_module(f"benchmarks.methods.{name}")
    start = time.perf_counter()
    with threadpool_limits(1):  # After the import, which loads the libraries that it limits.
        text = module.section(data)
    print(f"{name}: {time.perf_counter() - start:.0f} s", file=sys.stderr)
    return text.strip()


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.methods", description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA_FOLDER")
    parser.add_argument("--only", choices=SECTIONS, help="print this section, and write no page")
    args = parser.parse_args()
    if not (args.data / "tables").is_dir():
        parser.error(f"{args.data} has no folder `tables`; {PAGE.name} gives the layout")
    if args.only:
        print(measure(args.only, args.data))
        return
    start = time.perf_counter()
    sections = [measure(name, args.data) for name in SECTIONS]
    opening = OPENING.format(
        minutes=(time.perf_counter() - start) / 60,
        cores=os.cpu_count(),
        machine=platform.machine(),
        python=platform.python_version(),
        sklearn=version("scikit-learn"),
    )
    PAGE.write_text("\n\n".join([opening, *sections, DATA]) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()

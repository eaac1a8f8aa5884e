"""`compare`: the differences between models that were tested on the same samples."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from tfbach.errors import wrong_call
from tfbach.runs.comparisons import Comparison, Tested, paired, write_comparison
from tfbach.runs.folder import check_free, claim

MOST_RUNS = 30


def compare(runs: Iterable[str | PathLike], out: str | Path, *, seed: int = 0) -> Comparison:
    """Gives each difference between runs or evaluations, with an interval from a paired bootstrap.

    Args:
        runs: Two or more folders of runs or evaluations, with the same test samples.
        out: A new folder for `report.html`, `comparison.json` and `disagreements.csv`.
        seed: Seed of the resampling.

    Example:
        >>> linear = tfbach.train("cohort.csv", "runs/rival", head="linear")
        >>> sorted(tfbach.compare(["runs/bach", linear], "compared").pairs[0])[2:5]
        ['difference', 'disagreements', 'interval']
    """
    listed, out = [runs] if isinstance(runs, str | PathLike) else list(runs), Path(out)
    if not 2 <= len(listed) <= MOST_RUNS or seed < 0:
        raise wrong_call(f"Give from 2 to {MOST_RUNS} runs to compare, and a seed of 0 or more.")
    check_free(out)
    results = list(map(Tested.read, listed))
    tables = paired(results)
    with claim(out, {"its runs": [each.name for each in results], "seed": seed}):
        write_comparison(out, results, tables, seed)
    return Comparison(out)

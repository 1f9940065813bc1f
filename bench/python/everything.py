"""Every public operation beside its peer, on shapes that nothing was tuned on.

Each is timed at one row, at a small size, and at ten times its usual size, on one thread.
Growth is the time a row at that last size over the time a row at the usual one: 1 is linear.
"""

import harness
from survey import RATIOS, shown
from survey_files import command_line, files
from survey_models import estimators, hashers
from survey_tools import indexes, tools


def worst():
    lowest = {}
    for ratio, name, n_rows, peer in sorted(RATIOS):
        lowest.setdefault((name, peer), (f"{n_rows:,}", shown(ratio)))
    n_slower = sum(ratio < 1 for ratio, *_ in RATIOS)
    harness.print_table(
        f"The worst operations. In all, {n_slower} of {len(RATIOS)} ratios are below 1",
        ["Operation", "Peer", "Rows", "Ratio"],
        [(*operation, *figures) for operation, figures in lowest.items()][:10],
    )


if __name__ == "__main__":
    harness.main(__doc__, estimators, hashers, indexes, tools, files, command_line, worst)

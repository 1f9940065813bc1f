"""Whole jobs beside their fastest peers, ranked by the seconds that a user loses.

Each runs on a small and a large input that nothing was tuned on, with all cores and defaults.
Growth is the large input's time a row over the small one's, so anything above 1 is superlinear.
"""

import tempfile
from contextlib import chdir

import harness
import job_list

LEAST_SECONDS = 1e-3  # A shorter call counts only if it takes a single row.


def measured(job):
    """Return our seconds and the peer's, on the small input and on the large."""
    return [harness.race(*job.make(n), repeats=5, budget=1, pause=0.02)[0] for n in job.sizes]


def ranked(title, jobs):
    def line(job, small, large):
        counts = [
            ours >= LEAST_SECONDS or n == 1
            for n, (ours, _) in zip(job.sizes, (small, large), strict=True)
        ]
        cells = [
            f"{n:,}: {ours:.2g} s, {theirs / ours:.2g}x" if counted else f"{n:,}: under 1 ms"
            for n, (ours, theirs), counted in zip(job.sizes, (small, large), counts, strict=True)
        ]
        growth = large[0] / small[0] * job.sizes[0] / job.sizes[1]
        return (
            job.name,
            job.peer,
            *cells,
            f"{growth:.1f}",
            f"{max(lost(small), lost(large), 0):.1f}",
        )

    def lost(times):
        return times[0] - times[1]

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        results = [(job, *measured(job)) for job in jobs]
    results.sort(key=lambda result: -max(map(lost, result[1:])))
    header = ["Job", "Peer", "Small", "Large", "Growth", "Seconds lost"]
    harness.print_table(title, header, (line(*result) for result in results))


def models():
    ranked("Models: rows, our seconds, and the peer's time over ours", job_list.MODELS)


def searches():
    ranked("Codes and vectors", job_list.SEARCHES)


def commands():
    ranked("Commands, beside a script that does the job with the peer", job_list.COMMANDS)


if __name__ == "__main__":
    harness.main(__doc__, models, searches, commands)

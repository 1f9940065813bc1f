"""Fitting, encoding and searching on a Dask cluster. This needs the ``distributed`` extra.

Everything runs on the current `dask.distributed.Client`, with one thread a task.
"""

from hashldl._base.extras import import_extra

import_extra("distributed", "distributed")

from hashldl.distributed.arrays import read_npy  # noqa: E402
from hashldl.distributed.estimators import fit, predict, transform  # noqa: E402
from hashldl.distributed.index import ShardedIndex  # noqa: E402

__all__ = ["ShardedIndex", "fit", "predict", "read_npy", "transform"]

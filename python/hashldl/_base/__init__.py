"""What every package builds on: the estimator base, validation, limits, threads and progress."""

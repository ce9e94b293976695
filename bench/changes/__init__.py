"""The `changes` workload: rows of `plant` updated, deleted and merged."""

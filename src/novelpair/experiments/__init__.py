"""Many training runs: tuning, benchmarks and the papers' tables."""

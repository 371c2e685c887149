"""The measurements behind docs/performance.md. `scripts/benchmark --help` lists them."""

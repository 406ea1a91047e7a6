"""Speed and memory, as ratios within one run. Run each with `python -m benchmarks.NAME`."""

"""Timings beside other libraries. Each file runs as `python -m benchmarks.NAME [filter]`."""

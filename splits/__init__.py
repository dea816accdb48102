"""The benchmarks' definitions, installed as `goso_definitions`."""

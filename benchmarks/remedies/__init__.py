"""The open benchmark of remedies: from result folders to docs/benchmark.csv, and from that file to the docs."""

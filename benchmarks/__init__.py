"""Speed and memory, as ratios to peers in one process. Run `scripts/bench`."""

"""The schedule for a CPU: threads, vectors and prefetches."""

"""Real databases and buckets, faults on the way to them, and what is stored there."""

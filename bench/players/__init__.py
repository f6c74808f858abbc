"""The agent loop of each runtime that is measured, with a script in place of the model and tools.

A player is a program that takes a folder of work, with `scripts.json`, and an empty folder for its
store. It plays each script as a session. Then it prints the seconds that they took, without its own
start and the opening of its store, and the number of calls that it made.

With BENCH_AT_ONCE set, it plays the scripts side by side. With BENCH_MODEL, each reply waits for
the model's stub: a peer's standard input is a connection to it, and Perdure's agent file names it.
"""

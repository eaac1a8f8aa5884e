"""The works that are timed. Each is a function of a `Bench`, and prints its figures."""

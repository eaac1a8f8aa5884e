"""Timings of tfbach beside its peers. docs/performance.md has the method."""

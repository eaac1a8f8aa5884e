"""Each function here sets up one work, and returns the call that is timed."""

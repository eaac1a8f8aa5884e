"""From samples to grids of features, and the cache that keeps them."""

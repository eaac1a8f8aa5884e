"""Files to pixels: images, slides, annotations and the geometry of regions."""

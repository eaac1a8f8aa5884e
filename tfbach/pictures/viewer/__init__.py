"""`map.html`, an offline viewer of a slide and its map. `leaflet/` is Leaflet 1.9.4, unchanged."""

"""What the annotation formats share: their interface, file parsing, image matching and rasterisation."""

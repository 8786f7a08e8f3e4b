"""One file a figure. Each has `draw(settings)`, which yields nothing where it does not apply."""

"""Everything that is inferred from the frames: motion, levels, noise, priors and the image."""

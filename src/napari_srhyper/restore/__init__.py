"""From weighted frames to an image: the solver, the priors and the image's errors."""

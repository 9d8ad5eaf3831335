"""What a camera does to a scene: PSFs, motion, sampling, priors and their Fourier blocks."""

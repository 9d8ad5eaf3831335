"""Measurements on request: the PSF, the resolution and the detail that stays hidden."""

"""Inference: alignment, the likelihood, the terms, the solver, and the step that joins them."""

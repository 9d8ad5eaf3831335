"""The frames as the solver sees them: read, screened, cut into patches and weighted."""

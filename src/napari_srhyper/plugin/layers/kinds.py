"""The kinds of layer that show a run. Each value starts the names of its layers."""

RECONSTRUCTION = "reconstruction"
MEAN, HOLD, G_SUM = "aligned mean", "zero-order hold", "g-sum"
UNCERTAINTY, COVERAGE = "uncertainty", "coverage"
RESIDUALS, REJECTED = "residuals", "rejected pixels"
PATTERN, LOCAL_MOTION = "sensor pattern", "local motion"

#: What a reconstruction is compared with, by default the first. A run of channels adds none.
BASELINES = (MEAN, HOLD, G_SUM)
#: Computed only if the setting of the same name is on.
ON_REQUEST = (UNCERTAINTY, RESIDUALS)
#: Only there if the run found the fault, with their names in a `Result`.
IF_FOUND = {PATTERN: "pattern", LOCAL_MOTION: "local_motion"}
#: With an image for each frame.
PER_FRAME = (RESIDUALS, REJECTED, LOCAL_MOTION)
#: In the frames' own pixels, not the result's.
ON_SENSOR = (*PER_FRAME, PATTERN)

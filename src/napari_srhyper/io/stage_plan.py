"""Before acquiring: whether a microscope's pixels hide detail, and the stage steps that show it."""

import math
from dataclasses import dataclass

import numpy as np

from napari_srhyper.io.atomic import replacing
from napari_srhyper.io.files import PathLike
from napari_srhyper.io.tables import table_text
from napari_srhyper.pipeline.settings import MAX_FACTOR
from napari_srhyper.stacks.optics import MicroscopePSF

#: A widefield objective passes under 4% of the contrast in the last tenth of its band, so a grid
#: that holds the rest is fine enough.
USEFUL_BAND = 0.9
#: The table gives steps to a tenth of a nanometre, which is finer than any stage moves.
_DECIMALS = 4


@dataclass(frozen=True)
class AcquisitionPlan:
    """Lengths are in µm, in the specimen."""

    pixel_size_um: float
    #: The finest period that the objective passes: wavelength / (2 NA).
    finest_period_um: float

    @property
    def factor(self) -> int:
        """The smallest factor that samples the optics' cut-off. At 1 there is nothing to gain."""
        undersampling = 2 * self.pixel_size_um / self.finest_period_um
        return min(math.ceil(USEFUL_BAND * undersampling), MAX_FACTOR)

    @property
    def frames(self) -> int:
        return self.factor**2

    @property
    def shifts_um(self) -> np.ndarray:
        """`(frame, 2)`: where (dy, dx) the field of view lies, row by row on an even grid."""
        return np.asarray(np.array(list(np.ndindex(self.factor, self.factor))) * self._step)

    @property
    def _step(self) -> float:
        return self.pixel_size_um / self.factor

    def summary(self) -> str:
        optics = (
            f"The optics pass periods down to {self.finest_period_um:.3g} µm, and the pixels "
            f"record those down to {2 * self.pixel_size_um:.3g} µm."
        )
        if self.factor == 1:
            return f"{optics} Shifted frames would lower the noise, but show no finer detail."
        return (
            f"{optics} Use factor {self.factor}, with {self.frames} frames on a {self.factor} x "
            f"{self.factor} grid of stage steps of {self._step:.3g} µm."
        )

    @property
    def table(self) -> dict[str, list[float]]:
        dy, dx = self.shifts_um.round(_DECIMALS).T.tolist()
        return {"frame": list(range(self.frames)), "dy (um)": dy, "dx (um)": dx}

    def save(self, path: PathLike) -> None:
        """Write the table as a CSV file that `load_shifts` reads."""
        with replacing(path) as temporary:
            temporary.write_text(table_text(self.table), encoding="ascii")


def plan_acquisition(
    *, wavelength_nm: float, numerical_aperture: float, pixel_size_um: float
) -> AcquisitionPlan:
    """For a widefield objective. Of several channels, give the shortest emission wavelength."""
    MicroscopePSF(numerical_aperture, wavelength_nm, pixel_size_um)  # which checks them
    return AcquisitionPlan(pixel_size_um, wavelength_nm / 1000 / (2 * numerical_aperture))

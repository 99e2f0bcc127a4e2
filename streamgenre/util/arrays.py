"""The array type that samples, encodings and probabilities share."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

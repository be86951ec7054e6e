import faintmorph.samples.paper_copies

from .cosmology import Limits as Limits
from .cosmology import Track as Track
from .fourier import Camera as Camera
from .fourier import transform as transform
from .noise import Noise as Noise
from .noise import measure_noise as measure_noise
from .observation import Observation as Observation
from .psf import ImagePsf as ImagePsf
from .psf import Moffat as Moffat
from .simulation import Conditions as Conditions

copy_sample = faintmorph.samples.paper_copies.copy_sample

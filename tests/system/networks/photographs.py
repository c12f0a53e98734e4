"""Real photographs, prepared as the trained ResNets expect them."""

import numpy as np
import skimage.data
from PIL import Image, ImageOps

# The pre-processing in both models' config.json.
SIDE = 224
CROP_SHARE = 0.95
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


def photographs() -> dict[str, np.ndarray]:
    return {
        "astronaut": skimage.data.astronaut(),
        "cat": skimage.data.chelsea(),
        "coffee": skimage.data.coffee(),
        "motorcycle": skimage.data.stereo_motorcycle()[0],
        "rocket": skimage.data.rocket(),
    }


def prepare(pixels: np.ndarray) -> np.ndarray:
    short_side = int(SIDE / CROP_SHARE)
    image = ImageOps.cover(Image.fromarray(pixels), (short_side, short_side), Image.Resampling.BICUBIC)
    left, top = (image.width - SIDE) // 2, (image.height - SIDE) // 2
    centre = np.asarray(image.crop((left, top, left + SIDE, top + SIDE)), np.float32)
    return np.ascontiguousarray(((centre / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)[None])

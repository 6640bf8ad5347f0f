"""Copies of a photo as they arise in a catalogue, and the same photo in another colour, which is no copy."""

import numpy as np
from PIL import Image

KINDS = "resized", "re-saved", "other format", "cropped", "all three"
_FILTERS = Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS


def cropped(image, random):
    """Up to 6% off each side."""
    left, top, right, bottom = np.rint(random.uniform(0, 0.06, 4) * (2 * image.size))
    return image.crop((left, top, image.width - right, image.height - bottom))


def resized(image, random):
    """To between half and twice the size."""
    scale = 2 ** random.uniform(-1, 1)
    return image.resize([round(scale * side) for side in image.size], _FILTERS[random.integers(len(_FILTERS))])


def plant(source, kind, stem, random):
    """Writes a copy, and returns its path."""
    image = Image.open(source).convert("RGB")
    if kind in ("cropped", "all three"):
        image = cropped(image, random)
    if kind in ("resized", "all three"):
        image = resized(image, random)
    suffix = random.choice(["png", "webp", "gif", "avif"]) if kind == "other format" else "jpg"
    quality = random.integers(40, 90) if kind in ("re-saved", "all three") else 85
    path = f"{stem}.{suffix}"
    image.save(path, quality=int(quality))
    return path


def recolour(source, stem, random):
    """Writes the photo with its hues turned by 30 to 330 degrees. Returns None for a photo with too little colour."""
    pixels = np.array(Image.open(source).convert("HSV"))
    chroma = pixels[:, :, 1] * (pixels[:, :, 2] / 255)
    if (chroma > 40).mean() < 0.05:
        return None
    pixels[:, :, 0] += np.uint8(random.integers(21, 235))
    Image.fromarray(pixels, "HSV").convert("RGB").save(f"{stem}.jpg", quality=90)
    return f"{stem}.jpg"

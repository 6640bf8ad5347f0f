"""The one image decoder: any ordinary file to upright sRGB, as a viewer would show it."""

import functools
import hashlib
import io
import threading
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageCms, JpegImagePlugin, PngImagePlugin, UnidentifiedImageError

from novelpair.errors import NovelpairError, import_extra

SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jpe", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
)
# A closed list: some of Pillow's other decoders start outside programs.
_FORMATS = ("PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
_HEIF_BRANDS = (b"heic", b"heix", b"hevc", b"hevx", b"heim", b"heis", b"mif1", b"msf1")
_MAX_FILE_BYTES = 2**30
_MAX_JPEG_MEGAPIXELS = 256
_MAX_MEGAPIXELS = 110
_MAX_COSTLY_MEGAPIXELS = 55
"""For transparency and for more than eight bits of grey, which take twice the memory to convert."""
_LARGE_PIXELS = 16 * 10**6
_one_large_image = threading.Lock()
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Editors leave megabytes of history in a PNG. Pillow's limit on all of a file's text, 64 MiB, still holds.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)
# Blocks above 32 MiB go back to the system when freed. Smaller ones stay with each thread that ever decoded an image.
Image.core.set_block_size(max(Image.core.get_block_size(), 2**26))

Picture = bytes | Image.Image
"""A file's content, or an image that the caller has opened."""


class UnreadableImage(NovelpairError):
    """One image cannot be used. Callers skip it and name it."""


def read_file(path: str) -> bytes:
    try:
        if Path(path).stat().st_size > _MAX_FILE_BYTES:
            raise UnreadableImage("the file is larger than 1 GiB")
        return Path(path).read_bytes()
    except FileNotFoundError:
        raise UnreadableImage("the file does not exist") from None
    except OSError as error:
        raise UnreadableImage(f"the file cannot be read ({error.strerror})") from None


def digest(content: bytes) -> bytes:
    """What identifies an image: 16 bytes of its file's SHA-256."""
    return hashlib.sha256(content).digest()[:16]


def decode(picture: Picture, enough: int | None = None) -> Image.Image:
    """Upright RGB on white. A JPEG or HEIC may come at a reduced size whose sides are at least `enough`."""
    try:
        image = _open(picture, enough) if isinstance(picture, bytes) else picture
        # Threads take turns at large images, so that memory does not grow with the number of cores.
        with _one_large_image if image.width * image.height > _LARGE_PIXELS else nullcontext():
            image.load()
            turn = _turn(image)
            image = _to_srgb(image)
            image = image.copy() if turn is None else image.transpose(turn)
        image.info = {}  # A second decode must not apply the profile or the turn again.
        return image
    except UnreadableImage:
        raise
    except UnidentifiedImageError:
        raise UnreadableImage("not an image in a known format") from None
    except Image.DecompressionBombError:
        limit = min(_MAX_MEGAPIXELS, 2 * (Image.MAX_IMAGE_PIXELS or 0) // 10**6)
        raise UnreadableImage(f"larger than the limit of {limit} megapixels") from None
    except Exception as error:  # Pillow's decoders raise many types for damaged data.
        raise UnreadableImage(f"damaged or cut short ({error})") from None


def thumbnail(picture: Picture, side: int) -> bytes:
    """A JPEG no larger than side × side."""
    image = decode(picture, side)
    image.thumbnail((side, side))
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=85)
    return buffer.getvalue()


def _open(content: bytes, enough: int | None) -> Image.Image:
    if not content:
        raise UnreadableImage("the file is empty")
    formats: tuple[str, ...] = _FORMATS
    if content[4:8] == b"ftyp" and content[8:12] in _HEIF_BRANDS and b"avif" not in content[:64]:
        try:
            import_extra("pillow_heif", "heic").register_heif_opener()
        except NovelpairError as error:
            raise UnreadableImage(f"a HEIC image. {error}") from None
        formats = ("HEIF",)
    if content.startswith(b"\xff\xd8\xff"):
        # Phones take 200 megapixels, which Image.open refuses. A JPEG is decoded at as little as an eighth of its side.
        image: Image.Image = JpegImagePlugin.JpegImageFile(io.BytesIO(content))
        if image.width * image.height > _MAX_JPEG_MEGAPIXELS * 10**6:
            raise UnreadableImage(f"larger than the limit of {_MAX_JPEG_MEGAPIXELS} megapixels")
    else:
        image = Image.open(io.BytesIO(content), formats=formats)
    if enough:
        image.draft(None, (enough, enough))
    if image.format != "JPEG":
        _check_size(image)
    return image


def _check_size(image: Image.Image) -> None:
    megapixels = image.width * image.height / 10**6
    if megapixels > _MAX_MEGAPIXELS:
        raise UnreadableImage(f"larger than the limit of {_MAX_MEGAPIXELS} megapixels")
    if megapixels > _MAX_COSTLY_MEGAPIXELS and (image.has_transparency_data or image.mode.startswith(("I", "F"))):
        raise UnreadableImage(
            f"larger than the limit of {_MAX_COSTLY_MEGAPIXELS} megapixels for transparency or deep greyscale"
        )


def _turn(image: Image.Image) -> Image.Transpose | None:
    """Pillow's exif_transpose also rewrites the EXIF block, and fails on faults there that viewers ignore."""
    try:
        return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # As many types as there are ways to damage it.
        return None


def _to_srgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    alpha = None
    if image.mode.startswith(("I", "F")):
        image = _to_eight_bits(image)
    if image.has_transparency_data:
        image = image.convert("LA" if image.mode in ("L", "LA", "La") else "RGBA")
        alpha = image.getchannel("A")
        image = image.convert(image.mode[:-1])
    if image.mode not in ("RGB", "L", "CMYK"):
        image = image.convert("RGB")
    if profile and (transform := _profile_transform(profile, image.mode)):
        image = transform.apply(image)
    if image.mode != "RGB":
        image = image.convert("RGB")
    if alpha is not None:
        on_white = Image.new("RGB", image.size, "white")
        on_white.paste(image, mask=alpha)
        return on_white
    return image


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Scale deep greyscale, which Pillow's own conversion would clip to white."""
    values = np.asarray(image)
    peak = float(np.nanmax(values))
    tags = getattr(image, "tag_v2", {})
    if tags.get(ExifTags.Base.BitsPerSample) == (12,):
        white = 4095.0
    elif image.mode == "F" and peak <= 1:
        white = 1.0
    elif image.mode in ("I", "F") and peak <= 255:
        white = 255.0
    else:
        white = max(65535.0, peak)
    levels = np.nan_to_num(values.astype(np.float32), copy=False)
    levels.clip(0, out=levels)
    levels *= 255 / white
    scaled = np.rint(levels, out=levels).astype(np.uint8)
    if tags.get(ExifTags.Base.PhotometricInterpretation) == 0:  # Zero is white. Pillow heeds that only up to 8 bits.
        scaled = 255 - scaled
    if "transparency" in image.info:
        scaled[values == image.info["transparency"]] = 255
    return Image.fromarray(scaled)


@functools.lru_cache(maxsize=32)
def _profile_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None where there is nothing to do: sRGB already, or a broken profile, which viewers ignore too."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if mode == "RGB" and (source.profile.profile_description or "").startswith("sRGB"):
            return None
        # Without the one-pixel cache, threads can share a transform.
        return ImageCms.buildTransform(
            source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except (OSError, ImageCms.PyCMSError):
        return None

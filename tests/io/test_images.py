import struct
import sys
import zlib

import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, PngImagePlugin
from samples import encoded

from novelpair.backbones.spec import FeatureSpec
from novelpair.io import images
from novelpair.io.images import UnreadableImage, decode

RED = 200, 30, 40


def colour(content):
    return pytest.approx(decode(content).getpixel((0, 0)), abs=4)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_out_upright(orientation, kind):
    upright = np.arange(18, dtype=np.uint8).reshape(2, 3, 3) * 10
    turned = upright.transpose(1, 0, 2)
    stored = [
        upright,
        upright[:, ::-1],
        upright[::-1, ::-1],
        upright[::-1],
        turned,
        turned[::-1],
        turned[::-1, ::-1],
        turned[:, ::-1],
    ]
    exif = Image.Exif()
    exif[0x0112] = orientation
    assert np.array_equal(
        decode(encoded(Image.fromarray(stored[orientation - 1]), kind, exif=exif, lossless=True)), upright
    )


def test_a_jpeg_decoded_small_is_still_turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert decode(encoded(Image.new("RGB", (800, 400)), "JPEG", exif=exif), 100).size == (100, 200)


def test_transparency_is_on_white():
    palette = Image.new("P", (2, 2), 0)
    palette.putpalette(RED)
    hidden = [encoded(Image.new("RGBA", (2, 2), (*RED, 0))), encoded(Image.new("LA", (2, 2), (9, 0)))]
    for content in *hidden, encoded(palette, transparency=0), encoded(palette, "GIF", transparency=0):
        assert decode(content).getpixel((0, 0)) == (255, 255, 255)
    assert colour(encoded(Image.new("RGBA", (2, 2), (0, 0, 0, 128)))) == (127, 127, 127)


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_sixteen_bits_are_scaled(kind):
    assert decode(encoded(Image.fromarray(np.full((2, 2), 100 * 257, np.uint16)), kind)).getpixel((0, 0)) == (100,) * 3


def test_cmyk_and_grey():
    assert colour(encoded(Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "JPEG")) == (255, 0, 0)
    assert colour(encoded(Image.new("L", (8, 8), 77), "JPEG")) == (77, 77, 77)


def test_an_embedded_profile_is_applied():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be"))
    assert colour(encoded(Image.new("RGB", (2, 2), RED), icc_profile=swapped)) == RED[::-1]
    assert colour(encoded(Image.new("RGB", (2, 2), RED), icc_profile=b"broken")) == RED


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF", "HEIF"])
def test_formats_are_decoded_by_content(kind):
    pillow_heif.register_heif_opener()
    assert colour(encoded(Image.new("RGB", (16, 16), RED), kind)) == RED


def test_heic_without_its_extra_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(UnreadableImage, match='"heic" extra'):
        decode(b"\0\0\0\x18ftypheic" + bytes(20))


@pytest.mark.parametrize("size", [(8000, 6000), (1, 1), (4000, 200)])
@pytest.mark.parametrize("resize", [256, None])
def test_extreme_sizes(size, resize):
    content = encoded(Image.new("RGB", size, RED), "JPEG")
    spec = FeatureSpec(backbone="", weights="", kind="pooled", size=224, resize=resize, mean=(0, 0, 0), std=(1, 1, 1))
    assert spec.pixels(content).shape == (224, 224, 3)
    assert spec.pixels(content)[100, 100].tolist() == pytest.approx(RED, abs=3)
    assert np.prod(decode(content, 768).size) <= 3e6


def test_too_many_pixels_are_refused_from_the_header():
    content = bytearray(encoded(Image.new("RGB", (1, 1)), "BMP"))
    content[18:26] = struct.pack("<ii", 30000, 30000)
    with pytest.raises(UnreadableImage, match="limit of 110 megapixels"):
        decode(bytes(content))


NOISE = Image.fromarray(np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8))


@pytest.mark.parametrize(
    ("content", "reason"), [(b"", "empty"), (b"<html>", "not an image"), (encoded(NOISE, "JPEG")[:900], "cut short")]
)
def test_unreadable_files_say_why(content, reason):
    with pytest.raises(UnreadableImage, match=reason):
        decode(content)


@given(st.sampled_from(["JPEG", "PNG", "WEBP", "GIF"]), st.integers(0, 600), st.binary(min_size=1, max_size=3))
def test_damage_gives_an_image_or_a_reason(kind, place, junk):
    content = encoded(NOISE, kind)
    try:
        assert decode(content[:place] + junk + content[place + len(junk) :]).mode == "RGB"
    except UnreadableImage as error:
        assert str(error).startswith(("not an image in a known format", "damaged or cut short (", "larger than the"))


def test_a_phones_200_megapixels_are_read_and_more_are_refused():
    content = encoded(Image.new("L", (16320, 12240), 90), "JPEG")
    assert decode(content, 480).size == (2040, 1530)
    place = content.index(b"\xff\xc0") + 5
    with pytest.raises(UnreadableImage, match="limit of 256 megapixels"):
        decode(content[:place] + struct.pack(">HH", 20000, 20000) + content[place + 4 :])


def test_faults_in_exif_do_not_cost_the_photo():
    turned, text_for_a_number = struct.pack("<HHII", 274, 3, 1, 6), struct.pack("<HHI4s", 282, 2, 3, b"72")
    exif = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + turned + text_for_a_number + bytes(4)
    image = Image.new("RGB", (6, 4))
    assert decode(encoded(image, "JPEG", exif=exif)).size == (4, 6)
    assert decode(encoded(image, "JPEG", dpi=(72, 72), exif=b"Exif\0\0garbage!garbage")).size == (6, 4)
    assert decode(encoded(image, "PNG", exif=b"garbage!garbage")).size == (6, 4)


@pytest.mark.parametrize(
    ("bits", "zero_is_black", "data"), [(12, 1, b"\xff" * 96), (16, 0, bytes(128)), (8, 0, bytes(64))]
)
def test_white_in_a_scanners_tiff(bits, zero_is_black, data):
    tags = {256: 8, 257: 8, 258: bits, 259: 1, 262: zero_is_black, 273: 110, 278: 8, 279: len(data)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    assert colour(b"II*\0\x08\0\0\0\x08\0" + entries + bytes(4) + data) == (255, 255, 255)


@pytest.mark.parametrize("add", ["add_text", "add_itxt"])
def test_a_png_with_megabytes_of_text(add):
    notes = PngImagePlugin.PngInfo()
    getattr(notes, add)("history", "x" * 3_000_000, zip=True)
    assert decode(encoded(NOISE, "PNG", pnginfo=notes)).tobytes() == NOISE.tobytes()


def png_that_claims(mode, width, height):
    content = bytearray(encoded(Image.new(mode, (1, 1)), "PNG"))
    content[16:24] = struct.pack(">II", width, height)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    return bytes(content)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(("mode", "side", "limit"), [("RGB", 13000, 110), ("RGBA", 8000, 55), ("I;16", 8000, 55)])
def test_images_that_would_take_a_gigabyte_are_refused_from_the_header(mode, side, limit):
    with pytest.raises(UnreadableImage, match=f"limit of {limit} megapixels"):
        decode(png_that_claims(mode, side, side))


def test_48_megapixels_with_transparency_are_read_one_at_a_time(monkeypatch):
    convert = images._to_srgb
    alone = []

    def convert_and_note(image):
        alone.append(images._one_large_image.locked())
        return convert(image)

    monkeypatch.setattr(images, "_to_srgb", convert_and_note)
    photo = decode(encoded(Image.new("LA", (8064, 6048)), "PNG", compress_level=1))
    assert photo.size == (8064, 6048) and photo.getpixel((0, 0)) == (255, 255, 255)
    decode(encoded(NOISE, "PNG"))
    assert alone == [True, False]

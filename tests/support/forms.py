"""One photo in the forms that cameras, scanners and editors write."""

import io

import numpy as np
import pillow_heif
from PIL import Image, ImageOps

from vald_agent.evaluation.samples import sample
from vald_agent.images.export import encode


def forms():
    """By file name: the content, and the picture that a viewer shows."""
    photo = sample("cat").resize((240, 160))
    grey, two_tone, few = photo.convert("L"), photo.convert("1"), photo.quantize(64)
    deep = Image.fromarray(np.asarray(grey, np.uint16) * 257)
    left = (0, 0, 120, 160)
    cut_out, on_white = photo.convert("RGBA"), photo.copy()
    cut_out.paste((0, 0, 0, 0), left)
    on_white.paste("white", left)
    heic = io.BytesIO()
    pillow_heif.from_pillow(photo).save(heic, quality=90)

    def jpeg(image, **options):
        return encode(image, "JPEG", quality=95, **options)

    def two_frames(kind, **options):
        return encode(photo, kind, save_all=True, append_images=[ImageOps.invert(photo)], **options)

    def sideways(kind):
        tags = Image.Exif()
        tags[0x0112] = 6
        return encode(photo.rotate(90, expand=True), kind, quality=95, exif=tags.tobytes())

    return {
        "plain.jpg": (jpeg(photo), photo),
        "progressive.jpg": (jpeg(photo, progressive=True), photo),
        "grey.jpg": (jpeg(grey), grey),
        "print.jpg": (jpeg(photo.convert("CMYK")), photo),
        "motion.jpg": (jpeg(photo) + b"\0\0\0\x18ftypmp42" + bytes(99), photo),
        "stereo.jpg": (two_frames("MPO", quality=95), photo),
        "misnamed.JPG": (encode(photo, "PNG"), photo),
        "sideways.jpg": (sideways("JPEG"), photo),
        "sideways.png": (sideways("PNG"), photo),
        "sideways.webp": (sideways("WEBP"), photo),
        "sideways.avif": (sideways("AVIF"), photo),
        "palette.png": (encode(few, "PNG"), few),
        "deep.png": (encode(deep, "PNG"), grey),
        "cut-out.png": (encode(cut_out, "PNG"), on_white),
        "cut-out.webp": (encode(cut_out, "WEBP", quality=95), on_white),
        "cut-out.gif": (encode(cut_out, "GIF"), on_white),
        "moving.png": (two_frames("PNG"), photo),
        "moving.gif": (two_frames("GIF"), photo),
        "moving.webp": (two_frames("WEBP", quality=95), photo),
        "fax.tif": (encode(two_tone, "TIFF", compression="group4"), two_tone),
        "pages.tiff": (two_frames("TIFF"), photo),
        "deep.tiff": (encode(deep, "TIFF"), grey),
        "plain.bmp": (encode(photo, "BMP"), photo),
        "phone.heic": (heic.getvalue(), photo),
    }

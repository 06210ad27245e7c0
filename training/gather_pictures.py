"""Gathers clean pictures of many kinds from Debian 12's packages, without installing them.

    python training/gather_pictures.py FOLDER

Each package's copyright file names its authors and its free licence.
"""

import hashlib
import io
import re
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

# For each kind: a package, and a pattern for the files in it.
KINDS = {
    "photos": [
        ("gcompris-qt-data", r"(categorization|lang|explore_.*|erase)\.rcc"),
        ("python3-skimage", "/data/"),
        ("libjxl-testdata", "500px|raw.pixls|flower.png"),
        ("palapeli-data", "collection"),
        ("opencv-doc", "examples/"),
    ],
    "wallpapers": [
        ("mate-backgrounds", ""),
        ("ukui-wallpapers", ""),
        ("lomiri-wallpapers-16.04", ""),
        ("plasma-workspace-wallpapers", r"2560x1600\.jpg"),
    ],
    "art": [
        ("gcompris-qt-data", r"(paintings|details)\.rcc"),
        ("wesnoth-1.16-data", "/story/|/maps/|portraits/humans"),
    ],
    "textures": [("openarena-081-textures", r"\.pk3"), ("marble-qt-data", "bluemarble|/maps/moon")],
    "manuals": [("gimp-help-en", ""), ("opencv-doc", "/html/"), ("kstars-data", "HTML/en/")],
}
SMALLEST_SIDE = 200


def files_in(path):
    """A picture, or those packed in a game's archive or in a Qt resource file."""
    if path.suffix == ".pk3":
        with zipfile.ZipFile(path) as archive:
            yield from (archive.read(name) for name in archive.namelist() if name.endswith(".jpg"))
    elif path.suffix == ".rcc":
        content = path.read_bytes()
        for found in re.finditer(rb"(....)RIFF....WEBP", content, re.DOTALL):
            yield content[found.end(1) :][: int.from_bytes(found[1])]
    elif path.suffix in (".jpg", ".jpeg", ".png", ".webp"):
        yield path.read_bytes()


def keep(content, folder):
    with suppress(OSError):
        image = Image.open(io.BytesIO(content))
        if min(image.size) >= SMALLEST_SIDE and image.load():
            name = hashlib.sha256(content).hexdigest()[:12]
            (folder / f"{name}.{image.format.lower()}").write_bytes(content)


def main(folder):
    for kind, sources in KINDS.items():
        Path(folder, kind).mkdir(parents=True, exist_ok=True)
        for package, pattern in sources:
            with TemporaryDirectory() as scratch:
                subprocess.run(["apt-get", "download", "-qq", package], cwd=scratch, check=True)
                subprocess.run(["dpkg", "-x", *Path(scratch).glob("*.deb"), scratch], check=True)
                for path in Path(scratch).rglob("*"):
                    if path.is_file() and re.search(pattern, str(path)):
                        for content in files_in(path):
                            keep(content, Path(folder, kind))


if __name__ == "__main__":
    main(*sys.argv[1:])

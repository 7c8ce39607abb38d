"""dracut. Its image is the same as update-initramfs's, under the name that RPM systems use."""

import argparse
from pathlib import Path

from . import update_initramfs
from .release import running


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="dracut")
    parser.add_argument("--force", action="store_true")
    parser.add_argument("--kver", default=running())
    options = parser.parse_args(arguments)
    image = Path(f"/boot/initramfs-{options.kver}.img")
    if image.exists() and not options.force:
        print(f"dracut: Will not override existing initramfs ({image}) without --force")
        return 1
    update_initramfs.main(["-c", "-k", options.kver])
    Path(f"/boot/initrd.img-{options.kver}").rename(image)
    return 0

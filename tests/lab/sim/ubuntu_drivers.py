"""ubuntu-drivers list and install: match the cards against the Modaliases of the packages that apt knows."""

import argparse
import fnmatch
import importlib
import os
import re
import site
import subprocess
import sys
from pathlib import Path
from typing import Any


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="ubuntu-drivers")
    parser.add_argument("command", choices=["list", "install"])
    parser.add_argument("driver", nargs="?", default="")
    parser.add_argument("--gpgpu", action="store_true")
    parser.add_argument("--include-dkms", action="store_true")
    options = parser.parse_intermixed_args(arguments)
    # The launcher skips site-packages, to start faster.
    site.main()
    cache = importlib.import_module("apt").Cache()
    drivers = sorted(_matching_drivers(cache), key=lambda name: _preference(name, options.gpgpu), reverse=True)
    offers = {name: _modules_for(cache, name) for name in drivers}
    offers = {name: modules for name, modules in offers.items() if options.include_dkms or "dkms" not in modules}
    if options.command == "install":
        return _install(cache, offers, options.driver.rpartition(":")[2], options.gpgpu)
    for name, modules in offers.items():
        print(listing_line(name, modules))
    return 0


def listing_line(driver: str, modules: str) -> str:
    return f"{driver}, (kernel modules provided by {modules})"


def _matching_drivers(cache: Any) -> list[str]:
    """Return the packages that support any one of the cards: upstream does not ask for all of them."""
    cards = [path.read_text().strip() for path in Path("/sys/bus/pci/devices").glob("*/modalias")]
    return [
        package.name
        for package in cache
        if package.name.startswith("nvidia-driver-") and package.candidate
        if any(
            fnmatch.filter(cards, pattern)
            for pattern in re.findall(r"pci:[^,)]+", package.candidate.record.get("Modaliases", ""))
        )
    ]


def _preference(name: str, gpgpu: bool) -> tuple[bool, int, bool]:
    return ("-server" in name) == gpgpu, int(name.split("-")[2]), name.endswith("-open")


def _modules_for(cache: Any, driver: str) -> str:
    """Follow the installed kernel metapackage, as upstream does, rather than the running kernel."""
    variant = driver.removeprefix("nvidia-driver-")
    for package in cache:
        if package.is_installed and (flavour := re.fullmatch(r"linux-image-(\D.*)", package.name)):
            prebuilt = f"linux-modules-nvidia-{variant}-{flavour[1]}"
            if prebuilt in cache:
                return prebuilt
    return f"nvidia-dkms-{variant}"


def _install(cache: Any, offers: dict[str, str], pin: str, gpgpu: bool) -> int:
    if os.geteuid() != 0:
        print("Error: 'ubuntu-drivers install' must be run as root.", file=sys.stderr)
        return 1
    wanted = []
    if driver := next((name for name in offers if name.endswith(pin)), None):
        wanted = [driver.replace("driver", "headless-no-dkms") if gpgpu else driver, offers[driver]]
    if missing := [name for name in wanted if not cache[name].is_installed]:
        subprocess.run(
            ["apt-get", "install", "--yes", *(["--no-install-recommends"] if gpgpu else []), *missing], check=False
        )
    elif gpgpu and not wanted:
        print("No drivers found for installation.")
    else:
        print("All the available drivers are already installed.")
    # Upstream discards the outcome.
    return 0

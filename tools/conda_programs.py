"""Install programs from conda-forge, for the tests and the benchmark. Usage: conda_programs.py PREFIX PLATFORM SPEC…"""

from __future__ import annotations

import asyncio
import os
import sys

import rattler

from envbuilder.registry.configuration import load_settings


async def main(prefix: str, platform: str, *specs: str) -> None:
    windows = rattler.GenericVirtualPackage(
        rattler.PackageName("__win"), rattler.Version("10"), rattler.BuildString("0")
    )
    records = await rattler.solve(
        [load_settings().channel_url("conda-forge")],
        specs,
        platforms=[rattler.Subdir(platform), rattler.Subdir("noarch")],
        virtual_packages=[windows] if platform == "win-64" else rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, platform=rattler.Subdir(platform), show_progress=False)
    os._exit(0)  # py-rattler's threads sometimes crash a normal exit


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))

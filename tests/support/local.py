"""A Python project that builds with no tool from an index."""

import subprocess

BACKEND = """
import os, zipfile
def build_wheel(folder, *_, **__):
    with zipfile.ZipFile(os.path.join(folder, "NAME-1-py3-none-any.whl"), "w") as wheel:
        wheel.writestr("NAME-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: NAME\\nVersion: 1\\nRequires-Dist: pandas\\n")
        wheel.writestr("NAME-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr(*(("NAME.pth", os.getcwd()) if __.get("link") else ("NAME.py", open("NAME.py").read())))
        listed = [*wheel.namelist(), "NAME-1.dist-info/RECORD"]
        wheel.writestr(listed[-1], "".join(f"{name},,\\n" for name in listed))
    return "NAME-1-py3-none-any.whl"
def build_editable(folder, *_, **__):
    return build_wheel(folder, link=True)
"""
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
PYPROJECT += '[project]\nname = "NAME"\nversion = "1"\ndependencies = ["pandas"]\n'


def make_package(folder, name):
    folder.mkdir(parents=True, exist_ok=True)
    for file, text in {"backend.py": BACKEND, "pyproject.toml": PYPROJECT, f"{name}.py": "value = 1"}.items():
        (folder / file).write_text(text.replace("NAME", name))


def commit_all(repository):
    author = ["-c", "user.name=t", "-c", "user.email=t@example.org"]
    for command in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "c"]):
        subprocess.run(["git", *command], cwd=repository, check=True)

"""Write, copy and change the files that a test works on."""

import os
import subprocess


def write_files(folder, contents):
    """Write each text or bytes under its relative path, and return the folder."""
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def write_script(path, text):
    write_files(path.parent, {path.name: text})
    path.chmod(0o755)
    return path


def copy_exactly(source, target):
    """Copy a folder with its times, links and hard links, and return the copy."""
    subprocess.run(["cp", "-a", source, target], check=True)
    return target


def wait_for_a_later_time(folder):
    """Return once the filesystem's clock, which moves in steps, gives a later time than it gave any file so far."""
    mark = folder / ".clock"
    mark.touch()
    then = mark.stat().st_mtime_ns
    while mark.stat().st_mtime_ns == then:
        os.utime(mark)
    mark.unlink()


def edit_in_place(path, old, new):
    """Change a file through all its hard links, and give it a later time."""
    text = path.read_text(encoding="utf-8")
    assert old in text
    wait_for_a_later_time(path.parent)
    path.write_text(text.replace(old, new), encoding="utf-8")

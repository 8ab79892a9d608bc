"""Real builders of containers, with base images that are made here from Debian's packages. No image is pulled."""

import contextlib
import functools
import json
import re
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from tests.support.real import sh

_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
_TRUST = "ENV " + " ".join(f"{name}={_CERTIFICATES}" for name in ("SSL_CERT_FILE", "PIP_CERT", "MAMBA_SSL_VERIFY"))
# Each has what our definitions use of the image that it stands for.
_STAND_INS = {
    "python": """RUN python3 -m venv /opt/python
ENV PATH=/opt/python/bin:/usr/sbin:/usr/bin:/sbin:/bin
""",
    "micromamba": """COPY micromamba /usr/bin/
ENV MAMBA_USER=mambauser MAMBA_ROOT_PREFIX=/opt/conda
RUN useradd --create-home mambauser && mkdir -p /opt/conda/conda-meta && chown -R mambauser /opt/conda
USER mambauser
ENTRYPOINT ["micromamba", "run", "--name", "base"]
""",
}


class Buildah:
    """Builds Dockerfiles and runs their images, with its storage in `folder`."""

    def __init__(self, folder):
        self.folder = folder
        self._command = ["buildah", "--root", folder / "storage", "--runroot", folder / "run"]

    def __call__(self, *arguments):
        return sh(*self._command, *arguments)

    def make_bases(self, micromamba):
        """Make localhost/python and localhost/micromamba. They trust the authorities that this machine does."""
        context = self.folder / "bases"
        context.mkdir()
        sh("debootstrap", "--variant=minbase", "--include=ca-certificates,python3-venv", "bookworm", context / "root")
        shutil.copy(_CERTIFICATES, f"{context}/root{_CERTIFICATES}")
        shutil.copy(micromamba, context)
        for name, rest in _STAND_INS.items():
            (context / name).with_suffix(".txt").write_text(f"FROM scratch\nCOPY root /\n{_TRUST}\n{rest}")
            self._build(context, (context / name).with_suffix(".txt"), name)
        shutil.rmtree(context)

    def build(self, context, base, tag, *options):
        """Build the Dockerfile in `context` with only its base image replaced, and return the image's layers."""
        text = re.sub(r"(?m)^(FROM (--\S+ )?)\S+", rf"\1localhost/{base}", (context / "Dockerfile").read_text())
        (self.folder / "Dockerfile").write_text(text)
        self._build(context, self.folder / "Dockerfile", tag, *options)
        return self._fact(tag, "{{range .OCIv1.RootFS.DiffIDs}}{{.}} {{end}}").split()

    def _build(self, context, file, tag, *options):
        self("build", "--pull-never", "--layers", "--isolation=chroot", "--file", file, "--tag", tag, *options, context)

    def _fact(self, tag, template):
        return self("inspect", "--type=image", "--format", template, f"localhost/{tag}")

    def run(self, tag, *command):
        """Return what a command prints behind the image's entry point."""
        entry_point = self._fact(tag, "{{range .OCIv1.Config.Entrypoint}}{{.}} {{end}}").split()
        container = self("from", "--pull-never", f"localhost/{tag}").strip()
        try:
            return self("run", "--isolation=chroot", container, "--", *entry_point, *command)
        finally:
            self("rm", container)

    def layer_sizes(self):
        """Return the bytes in each layer, by the digest that `build` gives."""
        (listing,) = self.folder.glob("storage/*-layers/layers.json")
        return {layer.get("diff-digest"): layer.get("diff-size") for layer in json.loads(listing.read_text())}

    def delete(self):
        self("rmi", "--all", "--force")
        shutil.rmtree(self.folder, ignore_errors=True)


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(folder):
    """Give the address on loopback at which a build finds the files of `folder`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(_QuietHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()

"""Registries whose certificate comes from a company's own authority."""

import ssl
import subprocess
from pathlib import Path

import pytest

from envbuilder.model.errors import UntrustedCertificateError
from envbuilder.registry import web
from envbuilder.registry.settings import Access
from tests.support.packages import CUBLAS
from tests.support.registry import PYTHON, Registry
from tests.support.wrappers import mounted

TRUST = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
DEBIANS_STORE = Path("/etc/ssl/certs/ca-certificates.crt")


@pytest.fixture(scope="module")
def certificates(standard_packages, tmp_path_factory):
    """A folder with an authority, ca.pem, and a certificate and key that it signed for 127.0.0.1, client.pem."""
    folder = tmp_path_factory.mktemp("certificates")

    def make(name, *options):
        command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        command += ["-subj", f"/CN={name}", "-days", "2", "-keyout", f"{name}.key", "-out", f"{name}.pem", *options]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    make("ca", "-addext", "keyUsage=keyCertSign")
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    make("host", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    (folder / "client.pem").write_text((folder / "host.pem").read_text() + (folder / "host.key").read_text())
    return folder


def serve(packages, certificates, clients):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates / "client.pem")
    context.load_verify_locations(certificates / "ca.pem")
    context.verify_mode = clients
    registry = Registry(packages).start(context)
    yield registry
    registry.stop()


@pytest.fixture(scope="module")
def secure(standard_packages, certificates):
    yield from serve(standard_packages, certificates, ssl.CERT_NONE)


@pytest.fixture
def strict(standard_packages, certificates):
    """A registry that wants client.pem shown."""
    yield from serve(standard_packages, certificates, ssl.CERT_REQUIRED)


@pytest.fixture
def fetch(secure, monkeypatch):
    """Asks `secure` for a page, with no trust but in these hosts."""
    for name in TRUST:
        monkeypatch.delenv(name, raising=False)
    port = secure.server.server_port
    return lambda *hosts: web.get(
        f"{secure.url}/simple/six/", Access(trusted_hosts=[host.format(port=port) for host in hosts]), {}
    )


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
@pytest.mark.parametrize(
    "entry", ["127.0.0.1", "127.0.0.1:{port}", "https://127.0.0.1:{port}", "https://127.0.0.1:{port}/simple", "*"]
)
def test_a_host_can_be_named_as_trusted_in_any_of_pips_and_uvs_ways(fetch, entry):
    assert fetch(entry).ok


@pytest.mark.parametrize("entry", ["127.0.0.1:1", "http://127.0.0.1", "localhost"])
def test_trust_in_another_port_scheme_or_name_does_not_count(fetch, entry):
    with pytest.raises(UntrustedCertificateError):
        fetch(entry)


def test_a_folder_of_certificates_is_trusted(fetch, certificates, monkeypatch):
    monkeypatch.setenv("SSL_CERT_DIR", str(certificates))
    assert fetch().ok


def assert_works_only_with(trust, user):
    user("lock", "--python", PYTHON, **trust)
    assert user.install(status=1).code == "certificate-untrusted"
    assert user.install(**trust).changed is True


@pytest.mark.slow
def test_a_certificate_that_pips_and_condas_settings_name(new_user, secure, certificates):
    named = dict.fromkeys(("PIP_CERT", "CONDA_SSL_VERIFY"), str(certificates / "ca.pem"))
    assert_works_only_with({"env": named}, new_user("company", secure))


@pytest.mark.slow
def test_a_certificate_in_the_systems_store_needs_no_setting(new_user, secure, certificates):
    if not DEBIANS_STORE.exists() or ssl.get_default_verify_paths().openssl_cafile != "/usr/lib/ssl/cert.pem":
        pytest.skip("this Python does not use Debian's certificate store")
    user = new_user("company", secure)
    user.variables = {name: value for name, value in user.variables.items() if name not in TRUST}
    assert_works_only_with({"wrapper": mounted(f'mount --bind "$0/ca.pem" {DEBIANS_STORE}', certificates)}, user)


@pytest.mark.slow
def test_an_index_that_wants_a_client_certificate(project, strict, certificates):
    project.variables |= {"PIP_INDEX_URL": f"{strict.url}/simple", "PIP_CERT": str(certificates / "ca.pem")}
    project("lock", status=1, env={"UV_HTTP_RETRIES": "0"})
    project.create(env={"PIP_CLIENT_CERT": str(certificates / "client.pem")})
    assert strict.downloads(CUBLAS)

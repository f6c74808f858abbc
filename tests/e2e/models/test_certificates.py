"""Which certificates are trusted: the system's, wherever they are, and those that are named."""

import shlex
from pathlib import Path

import pytest

from harness import Machine, ScriptedModel
from harness.machine import BINARY
from harness.stores.postgres import PROGRAMS, Cluster
from harness.tls import Certificate
from harness.tools import can_run

LAYOUTS = {
    "Debian": "/etc/ssl/certs/ca-certificates.crt",
    "Fedora": "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "CentOS": "/etc/pki/tls/certs/ca-bundle.crt",
    "SUSE": "/etc/ssl/ca-bundle.pem",
    "Alpine": "/etc/ssl/cert.pem",
}

needs_bwrap = pytest.mark.skipif(
    not can_run("bwrap", "--dev-bind", "/", "/", "true"), reason="needs bubblewrap"
)


@pytest.fixture
def certificate(tmp_path):
    return Certificate(tmp_path / "ca")


@pytest.fixture
def machine(tmp_path):
    with Machine(tmp_path / "here") as made:
        yield made


@pytest.fixture
def agent(machine, certificate):
    """Its model has the certificate."""
    model = ScriptedModel()
    machine.model_settings = model.settings | {"base_url": f"{certificate.serve(model)}/v1"}
    model.always("OK")
    with model:
        yield machine.agent()


def replace_etc(machine: Machine, files: dict[str, Path]):
    """From now on, the machine's commands see only these files in /etc."""
    binds = [word for place, file in files.items() for word in ("--ro-bind", str(file), place)]
    command = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/etc", *binds, str(BINARY)]
    machine.binary = machine.write("wrapped", f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "SSL_CERT_DIR"])
def test_a_private_ca_is_trusted_once_it_is_named(machine, agent, certificate, variable):
    assert "SSL_CERT_FILE" in machine("check", agent, status=1).out

    named = certificate.folder if variable.endswith("DIR") else certificate.file
    machine.env[variable] = str(named)

    assert "it replies" in machine("check", agent).out


@needs_bwrap
@pytest.mark.parametrize("place", LAYOUTS.values(), ids=LAYOUTS)
def test_the_systems_certificates_are_found(machine, agent, certificate, tmp_path, place):
    replace_etc(machine, {place: Certificate(tmp_path / "other").file})
    assert "for a private CA" in machine("check", agent, status=1).out

    replace_etc(machine, {place: certificate.file})

    assert "it replies" in machine("check", agent).out


@needs_bwrap
def test_naming_a_file_leaves_the_systems_folder_trusted(machine, agent, certificate, tmp_path):
    replace_etc(machine, {"/etc/ssl/certs": certificate.folder})
    machine.env["SSL_CERT_FILE"] = str(Certificate(tmp_path / "other").file)

    assert "it replies" in machine("check", agent).out


@needs_bwrap
def test_a_machine_without_certificates_is_told_what_to_install(machine, agent):
    replace_etc(machine, {})
    store = "postgresql://perdure@127.0.0.1:1/store?sslrootcert=system"

    assert "install its package ca-certificates" in machine("check", agent, status=1).out
    assert "package ca-certificates" in machine("list", "--store", store, status=2).err


@needs_bwrap
@pytest.mark.skipif(not PROGRAMS, reason="PostgreSQL's server is not installed")
def test_a_database_is_verified_by_the_systems_certificates(machine, certificate, tmp_path):
    with Cluster() as cluster:
        certificate.serve_database(cluster)
        url = cluster.new_database().url + "?sslrootcert=system"

        replace_etc(machine, {LAYOUTS["Fedora"]: Certificate(tmp_path / "other").file})
        assert "certificate verify failed" in machine("list", "--store", url, status=1).err

        replace_etc(machine, {LAYOUTS["Fedora"]: certificate.file})
        assert machine.json("list", "--store", url) == []

        misnamed = url.replace("127.0.0.1", "other.test") + "&hostaddr=127.0.0.1"
        assert "does not match host name" in machine("list", "--store", misnamed, status=1).err
        weak = f"{url}&sslmode=require"
        assert "must be verify-full" in machine("list", "--store", weak, status=2).err

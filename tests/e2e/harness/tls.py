"""A certificate that is its own CA, for servers on loopback."""

import os
import shutil
import ssl
import subprocess
from pathlib import Path

from harness.server import Server
from harness.stores.postgres import Cluster

REQUEST = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"


class Certificate:
    """It is for 127.0.0.1 and the name loopback.test. Its folder will do for SSL_CERT_DIR."""

    def __init__(self, folder: Path):
        folder.mkdir()
        self.folder, self.file, self.key = folder, folder / "ca.pem", folder / "key"
        names = "subjectAltName=IP:127.0.0.1,DNS:loopback.test"
        options = ["-subj", f"/CN={folder.name}", "-addext", names]
        files = ["-keyout", self.key, "-out", self.file]
        subprocess.run([*REQUEST.split(), *options, *files], check=True, capture_output=True)
        subprocess.run(["openssl", "rehash", folder], check=True)

    def serve(self, server: Server, host: str = "127.0.0.1") -> str:
        """Call this before the server starts. Returns its address."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.file, self.key)
        server.socket = context.wrap_socket(server.socket, server_side=True)
        return f"https://{host}:{server.server_port}"

    def serve_database(self, cluster: Cluster):
        """Restarts a running cluster with TLS."""
        owner = cluster.data.stat()
        for source, name in [(self.file, "server.crt"), (self.key, "server.key")]:
            os.chown(shutil.copy(source, cluster.data / name), owner.st_uid, owner.st_gid)
        cluster.stop()
        cluster.settings.append("ssl=on")
        cluster.start()

"""Opens and rebuilds bundles with common tools, as their format promises that anyone can."""

import hashlib
import io
import subprocess
import tarfile


def zstd(data: bytes, *options: str) -> bytes:
    return subprocess.run(["zstd", *options], input=data, capture_output=True, check=True).stdout


def unpack(bundle: bytes) -> dict[str, bytes]:
    with tarfile.open(fileobj=io.BytesIO(zstd(bundle, "--decompress"))) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def pack(files: dict[str, bytes]) -> bytes:
    tar = io.BytesIO()
    with tarfile.open(fileobj=tar, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return zstd(tar.getvalue())


def with_checksums(files: dict[str, bytes]) -> dict[str, bytes]:
    rest = {name: content for name, content in files.items() if name != "SHA256SUMS"}
    summed = [name for name in rest if not name.startswith("blobs/")]
    lines = [f"{hashlib.sha256(rest[name]).hexdigest()}  {name}\n" for name in summed]
    return rest | {"SHA256SUMS": "".join(lines).encode()}


def replaced(bundle: bytes, old: str, new: str) -> bytes:
    """With other text in its events, snapshot and list of files, and checksums that match."""
    files = unpack(bundle)
    assert any(old.encode() in content for content in files.values())
    changed = {name: content.replace(old.encode(), new.encode()) for name, content in files.items()}
    return pack(with_checksums(changed))

"""The one file that says what an archive is: its format, the generation that counts, and checksums."""

import json
from pathlib import Path
from typing import NamedTuple

from retrykit.loading.sources import MANIFEST
from retrykit.readers.rows import digest

FORMAT_VERSION = 3


class Manifest(NamedTuple):
    format_version: int
    generation: int
    checksums: dict[str, str]  # by table; version 1 has none

    def as_json(self) -> bytes:
        return json.dumps({**self._asdict(), "checksum": self.checksum()}, indent=1).encode()

    def checksum(self) -> str:
        return digest(json.dumps(self).encode())


def read_manifest(folder: Path) -> Manifest:
    try:
        stated = json.loads((folder / MANIFEST).read_bytes())
        version = int(stated["format_version"])
        if version <= FORMAT_VERSION:
            manifest = Manifest(version, int(stated["generation"]), stated.get("checksums", {}))
            if stated.get("checksum") != (None if version == 1 else manifest.checksum()):
                raise ValueError("it does not match its checksum")
            return manifest
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{folder / MANIFEST} is damaged: restore the archive from a backup.") from error
    raise ValueError(
        f"{folder} is an archive of format version {version}, newer than the version {FORMAT_VERSION} "
        "that this release reads: upgrade retrykit."
    )

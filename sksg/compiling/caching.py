"""Numba's disk cache, made safe to share between processes and machines, and safe to damage."""

import hashlib
from contextlib import suppress
from pathlib import Path


class CacheEntry:
    """The files of one compiled function, with a checksum.

    Numba raises on a truncated file, in every later process, and runs damaged machine code unchecked.
    """

    def __init__(self, folder: str, name: str) -> None:
        self._folder, self._name = Path(folder), name
        self._checksum_file = self._folder / f"{name}.sha256"

    def discard_if_damaged(self) -> None:
        with suppress(FileNotFoundError):
            if self._checksum_file.read_bytes() == self._checksum():
                return
        for path in self._files():
            path.unlink(missing_ok=True)

    def seal(self) -> None:
        self._checksum_file.write_bytes(self._checksum())

    def _checksum(self) -> bytes:
        return hashlib.sha256(b"".join(path.read_bytes() for path in self._files())).digest()

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob(f"*.{self._name}-*.nb[ic]"))

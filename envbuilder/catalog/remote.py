"""Read a few small files out of a wheel on an index, without downloading the rest of it."""

import io
import os
from http import HTTPStatus
from typing import TYPE_CHECKING

from envbuilder.registry import web
from envbuilder.registry.settings import Access

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_READ_AHEAD = 1 << 18


class NoRangesError(Exception):
    """The server did not send the part of a file that was asked for."""


def open_remote(url: str, access: Access) -> io.BufferedReader:
    """Return a file on a server as a stream that can seek. Each read asks for only that part."""
    return io.BufferedReader(_RemoteFile(url, access), _READ_AHEAD)


class _RemoteFile(io.RawIOBase):
    def __init__(self, url: str, access: Access) -> None:
        self._url = url
        self._access = access
        self._position = 0
        _, self._size = self._fetch(0, 1)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origin = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        self._position = max(origin + offset, 0)
        return self._position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        target = memoryview(buffer)
        end = min(self._position + len(target), self._size)
        if end <= self._position:
            return 0
        data, _ = self._fetch(self._position, end)
        target[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _fetch(self, start: int, end: int) -> tuple[bytes, int]:
        """Return the bytes between two offsets, and the size of the whole file."""
        import requests

        headers = {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
        try:
            with web.get(self._url, self._access, headers) as response:
                sent, _, size = response.headers.get("Content-Range", "").partition("/")
                is_as_asked = response.status_code == HTTPStatus.PARTIAL_CONTENT and sent == f"bytes {start}-{end - 1}"
                if not is_as_asked or not size.isdecimal():
                    raise NoRangesError
                return response.content, int(size)
        except requests.RequestException:
            raise NoRangesError from None

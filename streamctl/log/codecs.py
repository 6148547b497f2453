"""Kafka's compression codecs, each with a bound on what it may produce."""

import zlib
from collections.abc import Callable

_LARGEST = 256 << 20
"""The kernel has the same limit."""
_STEP = 1 << 20
_XERIAL = b"\x82SNAPPY\x00"
"""Java's snappy library frames its blocks: this, two version numbers, and then each block after its length."""


class TooLargeError(ValueError):
    def __init__(self) -> None:
        super().__init__("it decompresses to more than 256 MiB")


def decompress(codec: int, data: bytes) -> bytes:
    """Raises ValueError with the cause."""
    try:
        plain = _CODECS[codec](data)
    except TooLargeError:
        raise
    except Exception as error:  # Each library has errors of its own.
        raise ValueError("its records do not decompress") from error
    if len(plain) > _LARGEST:
        raise TooLargeError
    return plain


def _gzip(data: bytes) -> bytes:
    stream = zlib.decompressobj(16 + zlib.MAX_WBITS)
    plain = stream.decompress(data, _LARGEST + 1)
    return _whole(plain, stream.eof)


def _snappy(data: bytes) -> bytes:
    from cramjam import snappy

    blocks, position = [] if data.startswith(_XERIAL) else [data], len(_XERIAL) + 8
    while data.startswith(_XERIAL) and position != len(data):
        end = position + 4 + int.from_bytes(data[position : position + 4])
        blocks.append(_whole(data[position + 4 : end], end <= len(data)))
        position = end
    if sum(map(snappy.decompress_raw_len, blocks)) > _LARGEST:
        raise TooLargeError
    return b"".join(bytes(snappy.decompress_raw(block)) for block in blocks)


def _lz4(data: bytes) -> bytes:
    from lz4.frame import LZ4FrameDecompressor

    stream = LZ4FrameDecompressor()
    plain = bytearray(stream.decompress(data, _STEP))
    while not (stream.eof or stream.needs_input or len(plain) > _LARGEST):
        plain += stream.decompress(b"", _STEP)
    return _whole(bytes(plain), stream.eof)


def _zstd(data: bytes) -> bytes:
    from zstandard import ZstdDecompressor

    stream, plain = ZstdDecompressor().decompressobj(), bytearray()
    # It takes no bound, so it is fed by the kilobyte, which grows to 32 MiB at most.
    for start in range(0, len(data), 1024):
        if stream.eof or len(plain) > _LARGEST:
            break
        plain += stream.decompress(data[start : start + 1024])
    return _whole(bytes(plain), stream.eof)


def _whole(plain: bytes, has_ended: bool) -> bytes:
    if not has_ended and len(plain) <= _LARGEST:
        raise EOFError
    return plain


_CODECS: dict[int, Callable[[bytes], bytes]] = {0: bytes, 1: _gzip, 2: _snappy, 3: _lz4, 4: _zstd}

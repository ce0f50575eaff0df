"""Open a file or standard input, and say plainly why that fails."""

import codecs
import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any, TextIO

from taxopath.errors import TaxopathError

AnyPath = str | os.PathLike[str]
BLOCK = 4_000_000  # bytes of text in a batch
MAX_WHOLE = 1_000_000_000  # bytes in a line, or in a file that is read at once


def is_stream(path: AnyPath) -> bool:
    """Whether the path is `-`, which stands for standard input or output."""
    return os.fspath(path) == "-"


def source_name(path: AnyPath) -> str:
    """The file as messages name it."""
    return "standard input" if is_stream(path) else os.fsencode(path).decode(errors="replace")


def extension(path: AnyPath) -> str:
    """The extension that tells the format, in lower case: `.csv` for `New.CSV.gz`."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def _standard_input() -> AbstractContextManager[IO[bytes]]:
    """With a buffer of its own, since Python aborts if it ends while a thread waits in that of `sys.stdin`."""
    is_real = sys.stdin is sys.__stdin__
    return open(sys.stdin.fileno(), "rb", closefd=False) if is_real else nullcontext(sys.stdin.buffer)


@contextmanager
def open_bytes(path: AnyPath) -> Iterator[IO[bytes]]:
    """Open a local file, unpacking `.gz`, or standard input for `-`."""
    source = source_name(path)
    try:
        with ExitStack() as stack:
            file: Any = stack.enter_context(_standard_input() if is_stream(path) else Path(path).open("rb"))  # noqa: SIM115
            if source.lower().endswith(".gz"):
                file = stack.enter_context(gzip.open(file))
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise TaxopathError(f"{source}: this is not a whole gzip file. Copy or pack it again.") from None
    except FileNotFoundError:
        raise TaxopathError(f"{source}: there is no such file. Check its name and folder.") from None
    except OSError as error:
        raise TaxopathError(f"{source}: cannot be read ({error.strerror}). Give a file that you can open.") from None


@contextmanager
def open_text(path: AnyPath, encoding: str = "utf-8") -> Iterator[TextIO]:
    """Open a file as text, without its byte order mark and with its line ends as they are."""
    with open_bytes(path) as file:
        try:
            codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
            stream = io.TextIOWrapper(file, codec, newline="")
        except LookupError:
            raise TaxopathError(
                f'{source_name(path)}: "{encoding}" is not a text encoding. Try --encoding utf-8, gbk or cp1252.'
            ) from None
        try:
            yield stream
        except UnicodeError:
            raise not_text(source_name(path), encoding) from None
        finally:
            stream.detach()  # or it would close standard input


@contextmanager
def open_blocks(path: AnyPath, encoding: str = "utf-8") -> Iterator[Iterator[bytes]]:
    """Open a text as blocks of whole lines in UTF-8. Whoever parses a block finds out whether it is valid."""
    with open_text(path, encoding) as stream:
        if stream.encoding == "utf-8-sig":
            chunks = iter(lambda: stream.buffer.read(BLOCK), b"")
        else:
            chunks = iter(lambda: stream.read(BLOCK).encode(), b"")
        yield _whole_lines(chunks, source_name(path))


def _whole_lines(chunks: Iterator[bytes], source: str) -> Iterator[bytes]:
    held: list[bytes | memoryview] = [next(chunks, b"").removeprefix(codecs.BOM_UTF8)]
    for chunk in chunks:
        if end := re.search(rb"\r?\n|\r(?=.)", chunk):
            yield b"".join([*held, memoryview(chunk)[: end.end()]])
            held = [memoryview(chunk)[end.end() :]]
        else:
            held.append(chunk)
            if sum(map(len, held)) > MAX_WHOLE:
                raise TaxopathError(f"{source}: a line is longer than {MAX_WHOLE:,} bytes. Write one record to a line.")
    yield b"".join(held)


def text_lines(blocks: Iterable[bytes]) -> Iterator[str]:
    """The lines of blocks, with their line ends."""
    return (line.decode() for block in blocks for line in block.splitlines(keepends=True))


def whole_text(blocks: Iterable[bytes], source: str) -> str:
    """All of a file whose format cannot be parsed in parts."""
    data = bytearray()
    for block in blocks:
        data += block
        if len(data) > MAX_WHOLE:
            raise TaxopathError(f"{source}: the file is larger than {MAX_WHOLE:,} bytes. Split it into several.")
    return data.decode()


def not_text(source: str, encoding: str) -> TaxopathError:
    return TaxopathError(
        f"{source}: this is not {encoding} text. Save it as UTF-8, or name its encoding with --encoding "
        "(gbk for Chinese Windows, cp1252 for Western Windows, utf-16 for Excel's Unicode Text)."
        + " Give a workbook, a Parquet file or a gzipped file by its name."
        * (source == source_name("-"))
    )

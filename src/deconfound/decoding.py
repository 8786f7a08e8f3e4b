"""Bytes to text, for files as editors and spreadsheets really save them."""

import codecs
import re

from deconfound.errors import InputError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Python keeps an invalid UTF-8 byte b as the surrogate 0xDC00 + b. Five bytes mean nothing in Windows-1252.
_STRAY_BYTES = {0xDC00 + b: bytes([b]).decode("cp1252", "ignore") or chr(b) for b in range(128, 256)}
_STRAY = re.compile("[\udc80-\udcff]")


def decode(raw: bytes, place: str) -> str:
    """The text of a UTF-8, UTF-16, UTF-32 or Windows-1252 file, with every line end as `\\n`.

    UTF-8 with some Windows-1252 bytes among it is read byte by byte, so neither part is garbled.
    """
    if encoding := _wide_encoding(raw):
        try:
            text = raw.decode(encoding)
        except UnicodeDecodeError as error:
            raise InputError(
                f"{place}: it starts as {encoding.upper()}, but byte {error.start} is not. Save it as UTF-8."
            ) from None
    else:
        text = raw.decode("utf-8", "surrogateescape")
        if _STRAY.search(text):
            text = text.translate(_STRAY_BYTES)
    text = text.lstrip("\ufeff").rstrip("\x1a\0")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{place}:{line}: this is not a text file (it has a zero byte). Save it as UTF-8.")
    return unix_lines(text)


def unix_lines(text: str) -> str:
    return re.sub("\r+\n|\r", "\n", text) if "\r" in text else text


def _wide_encoding(raw: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if raw.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows by the zero half of its ASCII characters.
    even, odd = raw[0:400:2], raw[1:400:2]
    if odd.count(0) > len(odd) / 2 > even.count(0):
        return "utf-16-le"
    if even.count(0) > len(even) / 2 > odd.count(0):
        return "utf-16-be"
    return None

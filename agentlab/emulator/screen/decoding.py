"""From the bytes of a dump to text that an XML parser accepts."""

import codecs
import re

from agentlab.errors import InputError

ILLEGAL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")  # in XML 1.0
_REFERENCES = re.compile(r"(?:&#(?:[0-9]{1,7}|x[0-9a-fA-F]{1,6});)+")
_DECLARED = re.compile(rb"<\?xml[^<>]{0,40}encoding=['\"]([\w-]{1,20})")
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16's, with which it starts
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NOT_TEXT = {
    b"\x89PNG": "a PNG image",
    b"\xff\xd8\xff": "a JPEG image",
    b"\x1f\x8b": "gzipped",
    b"PK\x03": "a zip file",
}


def decoded(data: bytes, place: str) -> str:
    """The bytes count for more than the declaration, which still says UTF-8 after PowerShell has written UTF-16."""
    for signature, what in _NOT_TEXT.items():
        if data.startswith(signature):
            raise InputError(f"{place}: {what}, not the XML of a hierarchy")
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8")
    if encoding == "utf-8" and data[:2].count(0) == 1:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        # Half a character at the end is passed over, so that the file is reported as cut off.
        return codecs.getincrementaldecoder(encoding)("surrogatepass").decode(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
    try:
        return data.decode(declared[1].decode() if (declared := _DECLARED.search(data)) else encoding)
    except (ValueError, LookupError):
        raise InputError(f"{place}, line {line}: not valid {encoding.upper()}; save the file as UTF-8") from None


def with_legal_characters(xml: str) -> str:
    """Some phones write an emoji as its two UTF-16 halves, or let control characters through. XML allows neither."""
    xml = _REFERENCES.sub(_legal_references, xml)
    return _mended(xml) if ILLEGAL.search(xml) else xml


def _legal_references(run: re.Match[str]) -> str:
    codes = (int(code[1:], 16) if code[0] == "x" else int(code) for code in run[0][2:-1].split(";&#"))
    text = "".join(chr(code) if code <= 0x10FFFF else "\ufffd" for code in codes)
    return "".join(f"&#{ord(character)};" for character in _mended(text))


def _mended(text: str) -> str:
    return ILLEGAL.sub("\ufffd", text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))

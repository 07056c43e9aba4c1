import pytest

from agentlab import files
from agentlab.errors import InputError
from agentlab.files import decode, json_records, lines, read_text

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-32"]


@pytest.fixture
def saved(tmp_path):
    def save(name, data):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return save


@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize(
    "text", ["", "ε→,1\n", "B_\u0435x,1\n", "arm\n" * 999 + "→β→≥_x\n", "charset=cp1252 é"], ids=range(5)
)
def test_unicode_is_never_taken_for_a_legacy_encoding(saved, text, encoding):
    assert read_text(saved("table.csv", text.encode(encoding))) == text


@pytest.mark.parametrize("text", ["café", "ÄÖÜäöüß;1", "§¶†‡±±± €5", "arm\n" * 999 + "Größe"], ids=range(4))
def test_a_table_may_be_in_windows_1252(saved, text):
    assert read_text(saved("table.csv", text.encode("cp1252"))) == text


def test_damaged_json_is_never_read_as_other_letters(saved):
    path = saved("damaged.json", '"thé"\n"'.encode() + b'caf\xe9"\n"well"\n')
    for read in (read_text, lambda path: list(lines(path))):
        with pytest.raises(InputError, match=r"damaged\.json, line 2: not .*UTF-8.*; save the file as UTF-8"):
            read(path)
    assert [bool(record.problem) for record in json_records(path)] == [False, True, False]


@pytest.mark.parametrize("read", [read_text, lambda path: list(lines(path)), lambda path: list(json_records(path))])
@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"PK\3\4", "a zip file"), (b"\x1f\x8b\x08", "gzipped"), (b"\xff\xfea\0\0\xd8a\0", "UTF-16")],
)
def test_what_cannot_be_decoded_is_named(saved, read, data, cause):
    with pytest.raises(InputError, match=f"input: .*{cause}"):
        read(saved("input", data))


@pytest.mark.parametrize("legacy", ["no-such", "rot13", "hex"])
def test_a_legacy_encoding_that_is_none(legacy):
    assert decode("é".encode(), "here", legacy) == "é"
    with pytest.raises(InputError, match="here: not a text file"):
        decode(b"caf\xe9 ", "here", legacy)


@pytest.mark.parametrize("encoding", UNICODE)
def test_lines_are_numbered_and_limited(saved, monkeypatch, encoding):
    monkeypatch.setattr(files, "MAX_LINE", 10)
    found = lines(saved("lines", f"é\r\n \r\n\ufeffb\n{'c' * 11}".encode(encoding)))
    assert [next(found), next(found)] == [(1, "é"), (3, "b")]
    with pytest.raises(InputError, match="line 4: longer than the limit"):
        next(found)

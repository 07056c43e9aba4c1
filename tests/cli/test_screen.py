import json

import pytest

from agentlab.cli import main

XML = """<hierarchy rotation="0"><node class="android.widget.FrameLayout" package="bank" bounds="[0,0][400,800]">
<node class="android.widget.EditText" text="hunter2" content-desc="PIN" password="true" bounds="[0,0][400,50]"/>
<node clickable="true" bounds="[0,50][400,100]"><node text="Sign in" bounds="[9,59][99,99]"/></node>
</node></hierarchy>"""


def test_the_view_as_text_and_as_json(tmp_path, capsys):
    (path := tmp_path / "dump.xml").write_text(XML)
    assert main(["screen", str(path)]) == main(["screen", str(path), "--json"]) == 0
    text, _, last = capsys.readouterr().out.strip().rpartition("\n")
    value = json.loads(last)
    assert text == value["prompt"] == "[bank]\nPIN | (hidden) 1 password field\nSign in 2"
    expected = {"number": 2, "text": "Sign in", "description": "", "bounds": [0, 50, 400, 100], "clickable": True}
    assert {key: value["elements"][1][key] for key in expected} == expected
    assert "hunter2" not in last


@pytest.mark.parametrize(
    ("text", "cause"),
    [(None, "cannot be read"), (XML[:200], "cut off"), (XML * 2, "2 screens"), ("<hierarchy/>", "empty hierarchy")],
    ids=["missing", "cut", "log", "empty"],
)
def test_bad_input_gets_one_line_that_names_the_file(text, cause, tmp_path, capsys):
    path = tmp_path / "dump.xml"
    if text:
        path.write_text(text)
    assert main(["screen", str(path), "--json"]) == 2
    out, err = capsys.readouterr()
    assert not out and err.count("\n") == 1 and str(path) in err and cause in err

import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from agentlab.emulator.screen import dumps
from agentlab.emulator.screen.dumps import EmptyHierarchy, parse_hierarchy, read_hierarchy, to_xml
from agentlab.emulator.screen.nodes import Bounds, Node
from agentlab.emulator.screen.view import read_screen
from agentlab.errors import InputError

OUTSIDE = Path(__file__).parents[4] / "shared" / "data" / "android-dumps"
LOG = OUTSIDE / "appium-log-4-screens.xml"
needs_dumps = pytest.mark.skipif(not OUTSIDE.is_dir(), reason="the real dumps are not part of the project")

HEAD = "<?xml version='1.0' encoding='UTF-8' standalone='yes' ?>\n"


def dump(*nodes):
    return HEAD + "\n".join(['<hierarchy rotation="0">', *nodes, "</hierarchy>"])


def label(text):
    return f'<node class="android.widget.Button" text="{text}" clickable="true" bounds="[0,0][90,40]"/>'


XML = dump(label("保存 café"))


@pytest.mark.parametrize(
    "data",
    [
        *(XML.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        XML.replace("UTF-8", "GBK").encode("gbk"),
        XML.replace("\n", "\r\n"),
        f"\ufeff{XML}",
        f"UI hierchary dumped to: /sdcard/window_dump.xml\n{XML}",
        f"{XML}UI hierchary dumped to: /dev/tty\n",
        f"<logs><entry>{XML.removeprefix(HEAD)}</entry></logs>",
    ],
    ids=range(12),
)
def test_encodings_and_text_around_the_xml_change_nothing(data):
    assert parse_hierarchy(data) == (Node("android.widget.Button", Bounds(0, 0, 90, 40), "保存 café", clickable=True),)


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("&#55357;&#56832;", "😀"),
        ("&#xD83D;&#xDE00;&#128247;", "😀📷"),
        ("\ud83d\ude00", "😀"),
        ("a&#55357;b&#0;\x01&#9999999;", "a\ufffdb\ufffd\ufffd\ufffd"),
        ("&amp;#55357;&#10;&#60;", "&#55357;\n<"),
    ],
    ids=range(5),
)
def test_characters_that_xml_forbids_do_not_break_a_dump(written, read):
    assert parse_hierarchy(dump(label(written)).encode("utf-8", "surrogatepass"))[0].text == read


def test_appium_tags_and_attributes():
    (root,) = parse_hierarchy(
        dump(
            '<android.widget.FrameLayout bounds="[0,0][90,90]" displayed="true">',
            '<android.widget.EditText text="Name" showing-hint="true" bounds="[0,0][90,40]"/>',
            '<android.view.View displayed="false" bounds="[0,40][90,90]">' + label("gone") + "</android.view.View>",
            "</android.widget.FrameLayout>",
        )
    )
    assert read_screen((root,)).prompt == "[]\nName 1 field empty"


def test_windows_are_stacked_by_their_layer_or_else_by_what_they_are():
    def windows(*layers):
        places = {"com.android.systemui": "[0,0][90,9]", "a.inputmethod": "[0,50][90,90]", "dialog": "[9,9][50,50]"}
        places["app"] = "[0,0][90,90]"
        nodes = (f'<node package="{p}" bounds="{b}" {n}/>' for (p, b), n in zip(places.items(), layers, strict=True))
        return [window.package for window in parse_hierarchy(dump(*nodes))]

    assert windows("", "", "", "") == ["app", "dialog", "a.inputmethod", "com.android.systemui"]
    assert windows(*(f'window-layer="{n}"' for n in (3, 1, 2, 0)))[1:3] == ["a.inputmethod", "dialog"]


@pytest.mark.parametrize(
    ("displays", "read"), [((0, 2), "on0"), ((2, 0), "on0"), ((7, 3), "on3"), ((-1, 4), "on4"), ((-1,), "on-1")]
)
def test_only_the_default_display_is_read_or_else_the_first(displays, read):
    nodes = (f'<node package="on{n}" bounds="[0,0][90,{90 + n}]" display-id="{n}"/>' for n in displays)
    assert [window.package for window in parse_hierarchy(dump(*nodes))] == [read]


def test_a_dump_of_all_windows_is_one_screen():
    def window(package, layer, inner=""):
        root = f'<hierarchy rotation="0"><node package="{package}" bounds="[0,0][90,90]"/></hierarchy>'
        return f'<window bounds="[0,0][90,90]" layer="{layer}">{inner}{root}</window>'

    default = window("top", 2) + window("app", 0, window("popup", 1))
    xml = f'<displays><display id="2">{window("cast", 0)}</display><display id="0">{default}</display></displays>'
    assert [window.package for window in parse_hierarchy(xml)] == ["app", "popup", "top"]
    with pytest.raises(InputError, match="cut off"):
        parse_hierarchy(xml.removesuffix("</displays>"))
    with pytest.raises(InputError, match="a log of 2 screens"):
        parse_hierarchy(xml * 2)


def test_what_is_written_is_read_back_with_the_windows_in_their_order():
    flags = {name: not default for name, default in Node._field_defaults.items() if isinstance(default, bool)}
    leaf = Node("a.B", Bounds(-5, 0, 9, 9), ' <a> & "b"\r\n\t😀', "<hierarchy>", "hint", "a:id/b", "a", **flags)
    windows = (leaf, Node("a.Frame", Bounds(0, 0, 90, 90), children=(leaf, leaf._replace(children=(leaf,)))))
    assert parse_hierarchy(to_xml(windows)) == windows
    first = ElementTree.fromstring(to_xml((leaf._replace(text="a\x00"),)).encode())[0]
    assert first.get("text") == "a." and {"index", "focusable", "visible-to-user", "display-id"} < set(first.attrib)


@pytest.mark.parametrize("text", ["", " \n", dump(), to_xml(()), "ERROR: could not get idle state."])
def test_an_empty_hierarchy_has_an_error_of_its_own(text):
    with pytest.raises(EmptyHierarchy, match=r"^phone: .*(empty|no hierarchy)"):
        parse_hierarchy(text, "phone")


def test_a_file_cut_anywhere_is_called_cut_off():
    data = XML.encode()
    for length in range(5, len(data)):
        with pytest.raises(InputError, match="cut off"):
            parse_hierarchy(data[:length])


BAD = {
    r"a log of 2 screens \(.* lines 2, 6\)": f"{XML}\n{XML}",
    "DOCTYPE": '<!DOCTYPE hierarchy [<!ENTITY a "b">]>' + dump(label("&a;")).removeprefix(HEAD),
    "line 3, node 1: not valid XML: undefined entity": dump(label("&nbsp;")),
    "line 3: node 1 has no bounds": dump("<node/>"),
    "line 3: node 1 has bounds '0,0,9,9'": dump('<node bounds="0,0,9,9"/>'),
    "deeper than the limit of 200": dump('<node bounds="[0,0][9,9]">' * 201),
    "line 3: not valid UTF-8": dump(label("café")).encode("latin-1"),
    "not an Android hierarchy": "<!DOCTYPE html><html></html>",
    "JSON, not a hierarchy": '{"value": "<hierarchy rotation=\\"0\\"></hierarchy>"}',
    "iOS": "<AppiumAUT><XCUIElementTypeApplication/></AppiumAUT>",
    "adb pull": "UI hierchary dumped to: /sdcard/window_dump.xml",
    "a PNG image": b"\x89PNG\r\n",
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_input_is_called_what_it_is(cause):
    with pytest.raises(InputError, match=f"^a.xml.*{cause}") as caught:
        parse_hierarchy(BAD[cause], "a.xml")
    assert not isinstance(caught.value, EmptyHierarchy)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_NODES"])
def test_limits(limit, monkeypatch):
    monkeypatch.setattr(dumps, limit, 1)
    with pytest.raises(InputError, match="than the limit"):
        parse_hierarchy(dump(label("a"), label("b")))


def test_the_deepest_hierarchy_is_read_and_written():
    windows = parse_hierarchy(dump('<node bounds="[0,0][9,9]">' * 199, label("deep"), "</node>" * 199))
    assert read_screen(windows).prompt.endswith("deep 1") and parse_hierarchy(to_xml(windows)) == windows


def check_against_the_xml(xml):
    """Judged with another parser, and with none of the view's rules."""
    windows = parse_hierarchy(xml)
    screen = read_screen(windows)
    assert 10 * len(screen.prompt.encode()) < len(xml.encode())
    assert parse_hierarchy(to_xml(windows)) == windows
    assert all(screen.at(*e.point).bounds == e.bounds for e in screen.elements if e.clickable)

    def visit(node, row):
        left, top, right, bottom = bounds = tuple(map(int, re.findall(r"-?\d+", node.get("bounds"))))
        if "true" in (node.get("clickable"), node.get("long-clickable")):
            row = bounds
        for name in ("text", "content-desc", "hint"):
            words = " ".join(node.get(name, "").split())
            if words and name == "text" and node.get("password") == "true":
                assert words not in repr(screen)
            elif words and left < right and top < bottom:
                assert words in screen.prompt
                assert any(words in e.labels and (row is None or e.bounds == row) for e in screen.elements), words
        for child in node:
            visit(child, row)

    for window in ElementTree.fromstring(xml[xml.index("<hierarchy") :]):
        visit(window, None)
    return screen


@needs_dumps
@pytest.mark.parametrize("path", sorted(set(OUTSIDE.glob("*.xml")) - {LOG}), ids=lambda path: path.stem)
def test_a_real_dump_loses_no_label(path):
    assert check_against_the_xml(path.read_text("utf-8")) == read_screen(read_hierarchy(path))


@needs_dumps
def test_a_real_log_is_turned_down_and_each_of_its_screens_is_read():
    with pytest.raises(InputError, match="a log of 4 screens"):
        read_hierarchy(LOG)
    screens = re.findall("<hierarchy.*?</hierarchy>", LOG.read_text("utf-8"), re.DOTALL)
    assert [check_against_the_xml(xml).package for xml in screens] == ["com.google.android.contacts"] * 4

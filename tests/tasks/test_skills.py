from dataclasses import replace

import pytest

from agentlab.errors import InputError
from agentlab.tasks import Skill, Skills

TEXT = """---
name: travel
version: 1.10
description: Get ready for a trip
tools: [switch, add_alarm, send_message]
license: MIT
---
Ask when it is unclear.

## Before
- `add_alarm` two hours ahead,
  and not later.
- `send_message` home, or else `add_alarm` again.

## On board
1. `switch` airplane `on`.
"""


def read(folder, content=TEXT, name="travel/SKILL.md"):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Skills.read(folder)


def test_the_adapter_drops_rules_that_need_only_absent_tools(tmp_path):
    skills = read(tmp_path)
    assert skills.adapt(["switch"]) == {"travel": "Ask when it is unclear.\n## On board\n1. switch airplane on."}
    assert skills.adapt(["send_message"])["travel"].endswith("## Before\n- send_message home, or else add_alarm again.")
    assert "ahead,\n  and not later." in skills.adapt(["add_alarm"])["travel"]
    assert skills.adapt(["add_note"]) == {}
    assert skills.by_tool == dict.fromkeys(["add_alarm", "send_message", "switch"], ("travel",))


def test_an_edited_set_is_a_new_value_that_reads_back_as_written(tmp_path):
    skills = read(tmp_path)
    edited = skills.updated(
        replace(skills["travel"], version="2"), Skill("yes", 1, "No: 中文\n---", (), "---\nBe brief.")
    )
    edited.write(tmp_path)
    assert Skills.read(tmp_path) == edited != skills and skills["travel"].version == "1.10"
    assert "license: MIT" in (tmp_path / "travel" / "SKILL.md").read_text()
    with pytest.raises(InputError, match="not one of these skills"):
        edited.without("yes").write(tmp_path)


@pytest.mark.parametrize(
    "content",
    [
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.replace("description: ", "description:\xa0"),
        "\n\n" + TEXT.replace("\n", " \n") + "\n\n",
        TEXT.replace("name: travel", "Name: Travel").replace(
            "tools: [switch, add_alarm, send_message]", "Tools: switch, add_alarm send_message"
        ),
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    assert read(tmp_path, content, "Travel/skill.md") == read(tmp_path, TEXT, "Travel/skill.md")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_files_as_notepad_saves_them(tmp_path, encoding):
    text = TEXT.replace("trip", "café")
    assert read(tmp_path, text.encode(encoding)) == read(tmp_path, text)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Just text", "must open with front matter"),
        (TEXT.replace("version: 1.10\n", ""), "lacks version"),
        (TEXT.replace("for a trip", "for: a trip"), "line 4: the front matter is not YAML"),
        (TEXT.replace("name: travel", "name: trip"), "its folder must be too"),
        (TEXT.replace("name: travel", "name: ../travel"), "lower-case letters"),
        (TEXT.replace("[switch,", "[[switch],"), "tools must be a list of names"),
        (b"\x89PNG\r\n", "not a text file"),
        (TEXT + "x" * 2**20, "larger than the limit"),
    ],
    ids=range(8),
)
def test_a_bad_file_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=rf"SKILL\.md: .*{message}"):
        read(tmp_path, content)


def test_the_packages_own_skills_are_found_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Skills.read().by_tool
    with pytest.raises(InputError, match="no skills here"):
        Skills.read(".")


def test_a_kept_rule_keeps_every_heading_over_it():
    body = "# Never on Sundays\n## Calls\n- `call`.\n## Texts\n- `text`."
    assert Skill("x", "1", "d", ("call", "text"), body).guidance(["text"]) == "# Never on Sundays\n## Texts\n- text."


def test_a_routine_that_waits_for_its_name_reads_back(tmp_path):
    skills = read(tmp_path, TEXT.replace("license", "Only_If_Named: True\nlicense"))
    assert skills["travel"].only_if_named and skills == read(tmp_path, str(skills["travel"]))
    assert not read(tmp_path)["travel"].only_if_named
    with pytest.raises(InputError, match=r"SKILL\.md: only_if_named must be true or false"):
        read(tmp_path, TEXT.replace("license", "only_if_named: perhaps\nlicense"))

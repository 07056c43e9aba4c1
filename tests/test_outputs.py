import subprocess
import sys
from itertools import islice
from pathlib import Path

import pytest

from agentlab.errors import InputError
from agentlab.outputs import claim, creating, is_free, numbered, writing

HOLD = """
import sys, pathlib
from agentlab.outputs import claim
with claim(pathlib.Path(sys.argv[1]), "a"):
    print("held", flush=True)
    sys.stdin.read()
"""


def create(path, text):
    with creating(path) as file:
        file.write(text)


def test_a_file_is_created_whole_and_never_replaced(tmp_path):
    path = tmp_path / "new" / "notes.txt"
    with pytest.raises(KeyboardInterrupt), creating(path) as file:
        file.write("half")
        raise KeyboardInterrupt
    assert not path.exists()
    create(path, "first")
    create(path, "first")
    for taken in (path, path.parent):
        with pytest.raises(InputError, match="already exists, with other content"):
            create(taken, "other")
    assert path.read_text() == "first" and list(path.parent.iterdir()) == [path]


def test_a_folder_belongs_to_the_inputs_that_made_its_results(tmp_path):
    (tmp_path / "notes.txt").touch()
    with claim(tmp_path, "a"):
        pass
    with claim(tmp_path, "b"):  # the first left no results
        (tmp_path / "curve_rl.csv").touch()
    with pytest.raises(InputError, match="other inputs made"), claim(tmp_path, "a"):
        pass
    with claim(tmp_path, "b"), claim(tmp_path, "b"):
        assert not is_free(tmp_path, "a") and is_free(tmp_path, "a", ["*.png"])


def test_results_without_a_mark_and_a_file_are_refused(tmp_path):
    (tmp_path / "episodes.csv").touch()
    for place, cause in ((tmp_path, "other inputs made"), (tmp_path / "episodes.csv", "not a folder")):
        with pytest.raises(InputError, match=cause), claim(place, "a"):
            pass


def test_a_folder_has_one_writer_until_its_process_dies(tmp_path):
    command = [sys.executable, "-c", HOLD, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        assert other.stdout.readline() == b"held\n"
        with pytest.raises(InputError, match="another process is writing"), writing(tmp_path):
            pass
        other.kill()
    with claim(tmp_path, "b"):
        assert is_free(tmp_path, "b")


def test_numbered_names():
    assert [path.name for path in islice(numbered(Path("runs/v1.5")), 3)] == ["v1.5", "v1.5-2", "v1.5-3"]

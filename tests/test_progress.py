from agentlab import progress


def lines(monkeypatch, capsys, endings, **options):
    now = [0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    shown = progress.Progress("Work", len(endings), **options)
    for now[0] in endings:
        shown.advance()
    return capsys.readouterr().out.splitlines()


def test_steps_are_estimated_from_their_pace(monkeypatch, capsys):
    assert lines(monkeypatch, capsys, [60, 120, 180]) == [
        "Work: 1/3, 2:00 left",
        "Work: 2/3, 1:00 left",
        "Work: 3/3, took 3:00",
    ]


def test_the_first_endings_of_a_batch_give_no_estimate_and_work_under_way_counts(monkeypatch, capsys):
    """Ten at a time, of 400 seconds each once they are staggered, so one ends every 40 seconds."""
    found = lines(monkeypatch, capsys, [180 + 40 * number for number in range(1, 41)], batch=10)
    assert all(line.endswith("so far") for line in found[:9])
    assert found[9] == "Work: 10/40, 17:00 left"  # 20:00 in truth; by the endings alone it would be 29:00

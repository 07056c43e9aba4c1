import pandas as pd
import pytest

from agentlab import viz
from agentlab.errors import InputError
from agentlab.experiments import job
from agentlab.experiments.results import write_results
from agentlab.viz.figures import Chart
from agentlab.viz.saving import captioned


def chart(height):
    figure = Chart(3, 2)
    for axes in figure.subplots(1, 2):
        axes.plot([0, height])
        axes.set_title("A title that overhangs")
    return figure


def test_the_same_figure_leaves_one_file_and_another_gets_a_number(tmp_path, monkeypatch):
    first = viz.export(figure := chart(1), tmp_path / "v1.5")
    before = [path.read_bytes() for path in first]
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "0")  # matplotlib's clock
    assert viz.export(figure, tmp_path / "v1.5") == viz.export(chart(1), tmp_path / "v1.5") == first
    assert [path.name for path in viz.export(chart(2), tmp_path / "v1.5")] == ["v1.5-2.png", "v1.5-2.pdf"]
    assert [path.read_bytes() for path in first] == before and len(list(tmp_path.iterdir())) == 4


def test_the_files_of_one_export_share_a_number(tmp_path):
    (tmp_path / "table.tex").write_text("edited by hand")
    table = pd.DataFrame({"a": [1]})
    for _ in range(2):
        assert [path.name for path in viz.export(table, tmp_path / "table")] == ["table-2.md", "table-2.tex"]
    assert viz.export(table + 1, tmp_path / "table.tex") == [tmp_path / "table-3.tex"]
    assert (tmp_path / "table.tex").read_text() == "edited by hand"


def test_a_report_replaces_no_other_page(tmp_path):
    counts = dict.fromkeys(("seed", "success", "output_tokens", "invalid_calls"), 1)
    episodes = pd.DataFrame({"arm": "a", "template": "alarm", "task_seed": [1, 2], **counts})
    write_results(tmp_path, episodes, command="", config={}, suite="core@1", seconds=0)
    (tmp_path / "report.html").write_text("my own")
    with pytest.raises(InputError, match="not a report of agentlab's"):
        viz.write_report(tmp_path)
    assert (tmp_path / "report.html").read_text() == "my own"


def test_exports_name_their_folder_and_link_only_under_a_server(tmp_path, monkeypatch):
    items, notebooks = {"a b": pd.DataFrame({"a": [1]})}, tmp_path / "project" / "notebooks"
    notebooks.mkdir(parents=True)
    monkeypatch.delenv("JPY_SESSION_NAME", raising=False)
    monkeypatch.chdir(notebooks.parent)
    assert repr(viz.exports(items)) == "Saved in the project's folder runs/figures:\na b.md a b.tex"
    monkeypatch.chdir(notebooks)
    beside = viz.exports(items)
    assert "notebooks/figures:" in repr(beside) and beside._repr_html_() is None
    monkeypatch.setenv("JPY_SESSION_NAME", "mine.ipynb")
    assert '<a href="figures/a%20b.tex" download="a b.tex">' in beside._repr_html_()
    assert 'href="../runs/a%20b.md"' in viz.exports(items, notebooks.parent / "runs")._repr_html_()
    outside = viz.exports(items, tmp_path / "paper")
    assert repr(outside).startswith("Saved outside the project, in the folder paper:") and not outside._repr_html_()


def test_a_figure_for_a_paper_has_real_fonts_and_minus_signs(tmp_path):
    figure = chart(1)
    figure.caption("SmolLM2-135M at 1e-05: -3.5 (-7.0 to +0.1)")
    (pdf,) = viz.export(figure, tmp_path / "figure.pdf")
    assert b"/Type3" not in pdf.read_bytes() and b"/FontFile2" in pdf.read_bytes()
    assert figure.get_supxlabel() == "SmolLM2-135M at 1e-05: \N{MINUS SIGN}3.5 (\N{MINUS SIGN}7.0 to +0.1)"


def test_latex_rows_are_protected_and_the_setting_goes_along(tmp_path):
    table = captioned(pd.DataFrame({"arm": ["[a]", "*b"], "gain": ["-1.5", "x-1"]}), "model tiny\nprofile smoke")
    markdown, latex = (path.read_text() for path in viz.export(table.T.T, tmp_path / "table"))
    assert "{[}a] & $-$1.5 \\\\\n{*}b & x-1 \\\\\n" in latex
    assert latex.startswith("% model tiny profile smoke\n") and markdown.endswith("|\n\nmodel tiny profile smoke\n")


def test_a_new_project_gets_none_of_a_checkouts_exports(tmp_path, monkeypatch):
    (notebooks := tmp_path / "checkout" / "notebooks").mkdir(parents=True)
    (notebooks / "mine.ipynb").touch()
    monkeypatch.chdir(notebooks)
    monkeypatch.setattr(job, "bundled", lambda: notebooks.parent)
    viz.exports({"table": pd.DataFrame({"a": [1]})})
    assert [path.name for path in job.copy_project(tmp_path / "new")[0]] == ["mine.ipynb"]

import runpy

from agentlab.experiments import Config


def test_the_reference_is_current(pytestconfig):
    script = runpy.run_path(str(pytestconfig.rootpath / "scripts/reference.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run `python scripts/reference.py`"


def test_every_parameter_is_listed_with_its_meaning(pytestconfig):
    page = (pytestconfig.rootpath / "docs/reference.md").read_text(encoding="utf-8")
    assert [
        name for name, field in Config.model_fields.items() if not field.description or f"| `{name}`" not in page
    ] == []

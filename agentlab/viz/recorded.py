"""The results that a figure's notebook draws from."""

from pathlib import Path

from agentlab.errors import unknown
from agentlab.experiments.profiles import PROFILES
from agentlab.experiments.results import Results, read_results
from agentlab.files import bundled
from agentlab.inputs import project_folder


def load_results(experiment: str, folder: str | Path | None = None, profile: str = "tiny") -> Results:
    """Read `folder`, or else the experiment's recording on this profile, and say which it is and what makes it again.

    A profile without a recording of its own gets the default one. A project's recordings come before the package's.
    """
    if profile not in PROFILES:
        raise unknown("profile", profile, PROFILES)
    if folder:
        given = next((path for path in (Path(folder), project_folder() / folder) if path.exists()), folder)
        results, source = read_results(given), "Results from the folder given"
    else:
        roots = [root / "data" / "results" for root in (Path(), Path(".."), bundled())]
        names = (f"{experiment}-{profile}", experiment)
        found = next((root / name for name in names for root in roots if (root / name).is_dir()), None)
        if found is None:
            raise unknown("experiment", experiment, sorted({path.name for root in roots for path in root.glob("*/")}))
        results, source = read_results(found), f"Recorded results, from data/results/{found.name}"
    sweep = results.manifest.get("sweep")
    if isinstance(sweep, dict) and len(sweep.get("runs", ())) < sweep.get("planned", 0):
        source += f", with only {len(sweep['runs'])} of {sweep['planned']} runs finished"
    command = results.manifest.get("command")
    print(f"{source}." + (f" To make them again:\n{command}" if command else ""))
    return results

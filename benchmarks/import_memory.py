"""The peak memory of `agentlab import` on a large file: python benchmarks/import_memory.py [--megabytes N] [FILE]

The file is the records of FILE, by default the sample, over and over as JSON Lines. It needs twice its size on disk.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from agentlab.files import json_records

SAMPLE = Path(__file__).parents[1] / "data" / "samples" / "trajectories.jsonl"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=SAMPLE)
    parser.add_argument("--megabytes", type=int, default=1024)
    args = parser.parse_args()
    block = "".join(json.dumps(record.value) + "\n" for record in json_records(args.file)).encode()
    with tempfile.TemporaryDirectory() as folder:
        large = Path(folder, "large.jsonl")
        with large.open("wb") as file:
            while file.tell() < args.megabytes * 2**20:
                file.write(block)
        command = [sys.executable, "-m", "agentlab", "import", str(large), "--out", f"{folder}/out.jsonl", "--json"]
        began = time.perf_counter()
        report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        seconds, size = time.perf_counter() - began, large.stat().st_size
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(
        f"{size / 2**20:,.0f} MB, {report['episodes']:,} episodes, {report['rejected']} rejected: "
        f"{seconds:.0f} s, and {peak / 2**20:.0f} MB of memory at the peak"
    )


if __name__ == "__main__":
    main()

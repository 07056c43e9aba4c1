# forwarder
# To the cells of the notebooks, for the tests that still ask the package for a study.
from agentlab.experiments.parameters import cells_of
from agentlab.experiments.studies import Scaling, masking_ablation, rounds_table  # noqa

_CELLS = cells_of("11_harness", "study")
MEMORY, OVERALL, harness_ablation = _CELLS["MEMORY"], _CELLS["OVERALL"], _CELLS["harness_ablation"]

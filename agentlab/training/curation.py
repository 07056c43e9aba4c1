# forwarder
# ruff: noqa
from agentlab.training.masking import (
    mark_errors,
    _harms,
    _detours,
    _dead_ends,
    _gist,
    _mark_moves,
    _opens,
    masked_by,
    _all_masked,
    curate,
    interleaved,
    CurationScore,
    score_curation,
    MASKINGS,
    Mask,
)

from .datasets import from_dataset, mixed, to_dataset
from .instructions import Look, questions
from .screenspot import read_screenspot
from .steps import as_task, planning_steps
from .suites import on_few_screens, semantics_steps, step_of

__all__ = [
    "Look",
    "as_task",
    "from_dataset",
    "mixed",
    "on_few_screens",
    "planning_steps",
    "questions",
    "read_screenspot",
    "semantics_steps",
    "step_of",
    "to_dataset",
]

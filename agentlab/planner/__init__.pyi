from .chat import Chat
from .endpoint.policy import EndpointPolicy
from .endpoint.service import SpendingCap
from .export import export_model
from .formats import Completion
from .loading import load_policy
from .local import LocalPolicy
from .mobile_use import MobileUse
from .renaming import Renamed
from .scripted import ScriptedPolicy, noop, oracle, random_policy
from .vision import VisionPolicy

__all__ = [
    "Chat",
    "Completion",
    "EndpointPolicy",
    "LocalPolicy",
    "MobileUse",
    "Renamed",
    "ScriptedPolicy",
    "SpendingCap",
    "VisionPolicy",
    "export_model",
    "load_policy",
    "noop",
    "oracle",
    "random_policy",
]

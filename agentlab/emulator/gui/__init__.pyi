from .device import SimulatedDevice

__all__ = ["SimulatedDevice"]

from .phone import ServedPhone
from .server import PhoneServer

__all__ = ["PhoneServer", "ServedPhone"]

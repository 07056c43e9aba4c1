from .checkup import check_phone
from .discovery import list_phones
from .phones import android_phones
from .stages import needs_cable

__all__ = ["android_phones", "check_phone", "list_phones", "needs_cable"]

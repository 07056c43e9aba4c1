"""Android phones, through adb and uiautomator2. Neither library is imported until a phone is asked for."""

from agentlab.emulator.android.checkup import check_phone
from agentlab.emulator.android.discovery import list_phones
from agentlab.emulator.android.phones import android_phones
from agentlab.emulator.android.stock import needs_cable

__all__ = ["android_phones", "check_phone", "list_phones", "needs_cable"]

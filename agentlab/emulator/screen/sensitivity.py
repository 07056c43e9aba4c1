"""Which touches and commands need the user's approval. A real phone does not say, so it is judged from the outside.

A button without a label or a telling id, or in a language other than English or Chinese, is not recognised.
"""

import re

from agentlab.emulator.screen.view import Element
from agentlab.emulator.shell.keys import KEYS
from agentlab.episode import Action

MAX_WORDS = 5  # a longer label is content, and not the name of a button
# What a button does, named as the simulated phone's tool where it has one, and how such a label starts.
EFFECTS = {
    "send_message": r"(send|post|publish|submit)\b|发送|發送|发布|提交",
    "pay": r"(pay|buy|purchase|checkout|check out|transfer|subscribe|donate|order|(place|confirm) (your )?order"
    r"|confirm (and )?(pay|payment|purchase)|(slide|swipe) to (pay|buy))\b"
    r"|(立即|确认|去)?(支付|付款|购买|转账|下单|结算)",
    "book": r"(book|reserve|confirm (booking|reservation))\b|(立即|确认)?(预订|预约)",
    "call": r"(call|dial)\b|呼叫|拨打",
    "erase": r"(uninstall|erase|factory reset)\b|卸载|恢复出厂",
}
_STARTS = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in EFFECTS.items()), re.IGNORECASE)
_EVERYDAY = "|".join(f"{key.namespace} {key.name}" for key in KEYS.values())
# Whatever is not on this list needs approval, since `input`, `am` and `service` can do all that a finger can.
_HARMLESS = re.compile(
    rf"(settings (get|list|put ({_EVERYDAY}) )|pm (list|path)|am force-stop|getprop|wm size$"
    r"|am start -a android\.settings\.\w+$"
    r"|(ls|cat|head|tail|wc|echo|pwd|id|whoami|mkdir|touch|help)( |$)|date$)[^;&|<>`$()\\\n\r]*"
)


def of_element(element: Element | None) -> Action | None:
    """What a touch of this element would do, if it is sensitive."""
    if element is None or element.editable:
        return None
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", element.resource_id.rpartition("/")[2])
    for label in (*element.labels[:1], element.description, re.sub(r"^(btn|button|action|menu) ", "", name)):
        if (found := _STARTS.match(label)) and len(label.split()) <= MAX_WORDS:
            return Action(str(found.lastgroup), {"button": label})
    return None


def of_command(command: str) -> Action | None:
    return None if _HARMLESS.fullmatch(command.strip()) else Action("cli_command", {"command": command})

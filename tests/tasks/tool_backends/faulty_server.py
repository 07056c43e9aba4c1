"""An MCP server on stdio that fails on request. It does without the SDK, which takes seconds to import."""

import json
import os
import sys

TOOLS = [
    {"name": "count", "inputSchema": {"type": "object", "properties": {"by": {"type": "integer", "default": 1}}}},
    {"name": "pid", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}},
    {"name": "fail", "inputSchema": {"type": "object", "properties": {"how": {"type": "string"}}}},
    {"name": "typed", "inputSchema": {"type": "object"}, "outputSchema": {"type": "object", "required": ["x"]}},
]
if sys.argv[-1].endswith(".json"):
    with open(sys.argv[-1], encoding="utf-8") as file:
        TOOLS = json.load(file)


def text(value, **more):
    return {"result": {"content": [{"type": "text", "text": str(value)}], **more}}


def fail(how):
    if how == "die":
        sys.exit(1)
    secret = os.environ.get("SHOP_KEY")
    return {
        "hang": None,
        "politely": text("sold out", isError=True),
        "parameters": {"error": {"code": -32602, "message": "no such shelf"}},
        "inside": {"error": {"code": -32603, "message": f"bad key {secret}"}},
        "leak": text(f"{secret} {os.environ.get('OTHER_KEY')}"),
        "flood": text("x" * 100_000),
        "picture": {"result": {"content": [{"type": "image", "data": "", "mimeType": "image/png"}]}},
        "structured": {"result": {"content": [], "structuredContent": {"x": 1}}},
    }[how]


total = 0
for line in sys.stdin:
    request = json.loads(line)
    method, given = request["method"], request.get("params") or {}
    if "id" not in request or "mute" in sys.argv:
        continue
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "faulty", "version": "1"}}
        reply = {"result": {"protocolVersion": given["protocolVersion"], **about}}
    elif method == "tools/list":
        reply = {"result": {"tools": TOOLS[2:]} if given.get("cursor") else {"tools": TOOLS[:2], "nextCursor": "2"}}
    elif method != "tools/call":
        reply = {"error": {"code": -32601, "message": "unknown method"}}
    elif sys.argv[-1].endswith(".json"):
        reply = text(json.dumps([given["name"], given["arguments"]]))
    elif given["name"] == "count":
        reply = text(total := total + given["arguments"].get("by", 1))
    elif given["name"] == "typed":
        reply = text("{}", structuredContent={})
    else:
        reply = text(os.getpid()) if given["name"] == "pid" else fail(given["arguments"]["how"])
    if reply:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)

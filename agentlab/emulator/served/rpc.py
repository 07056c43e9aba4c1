"""uiautomator2's HTTP server: `/ping`, and JSON-RPC at `/jsonrpc/0`. A connection carries one request."""

import json
import re
from functools import partial
from http import HTTPStatus
from typing import Any

from pydantic import ValidationError

from agentlab.emulator.screen.dumps import to_xml
from agentlab.emulator.served.extras import EXTRAS
from agentlab.emulator.served.methods import METHODS, NoSuchObject
from agentlab.emulator.served.phone import Fault, ServedPhone
from agentlab.emulator.served.stream import Stream
from agentlab.emulator.tools import ToolError

MAX_HEAD = 16 * 2**10
MAX_BODY = 4 * 2**20
PARSE_ERROR, INVALID_REQUEST, NO_METHOD, INVALID_PARAMS, REFUSED = -32700, -32600, -32601, -32602, -32001


def serve_http(stream: Stream, phone: ServedPhone) -> None:
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        if not (line := stream.file.readline(MAX_HEAD - len(head))):
            return stream.write(_response(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE) if head else b"")
        head += line
    length = re.search(rb"\r\ncontent-length: *(\d{1,18})\r\n", head, re.IGNORECASE)
    if head.startswith(b"GET /ping "):
        stream.write(_response(HTTPStatus.OK, b"pong"))
    elif not head.startswith(b"POST /jsonrpc/0 "):
        stream.write(_response(HTTPStatus.NOT_FOUND))
    elif not length or int(length[1]) > MAX_BODY:
        stream.write(_response(HTTPStatus.REQUEST_ENTITY_TOO_LARGE if length else HTTPStatus.LENGTH_REQUIRED))
    else:
        _serve_call(stream, phone, stream.read(int(length[1])))


def _serve_call(stream: Stream, phone: ServedPhone, body: bytes) -> None:
    try:
        call = json.loads(body)
    except (ValueError, RecursionError):
        return stream.write(_reply(None, _error(PARSE_ERROR, "JSON parse error")))
    if not (isinstance(call, dict) and isinstance(call.get("method"), str)):
        return stream.write(_reply(None, _error(INVALID_REQUEST, "invalid request")))
    stream.answer(phone, call["method"][:100], partial(_work, phone, call))


def _work(phone: ServedPhone, call: dict[str, Any], fault: Fault | None) -> bytes:
    outcome = {"result": to_xml(())} if fault == "empty_dump" else _outcome(phone, call["method"], call.get("params"))
    return _response(HTTPStatus.INTERNAL_SERVER_ERROR) if fault == "error_after" else _reply(call.get("id"), outcome)


def _outcome(phone: ServedPhone, name: str, params: Any) -> dict[str, Any]:
    if (function := METHODS.get(name) or (None if phone.stock else EXTRAS.get(name))) is None:
        return _error(NO_METHOD, f"method not found: a served phone has no {name[:100]}")
    if not isinstance(params := params or [], list | dict):
        return _error(INVALID_PARAMS, "params must be a list or an object")
    try:
        return {"result": function(phone, *params) if isinstance(params, list) else function(phone, **params)}
    except ValidationError as error:
        first = error.errors()[0]
        return _error(INVALID_PARAMS, f"{name}: parameter {'.'.join(map(str, first['loc']))}: {first['msg']}")
    except re.error as error:
        return _error(INVALID_PARAMS, f"{name}: not a regular expression: {error}")
    except NoSuchObject as error:
        return _error(REFUSED, f"androidx.test.uiautomator.UiObjectNotFoundException: {error}")
    except ToolError as error:
        return _error(REFUSED, f"{name}: {error}")


def _error(code: int, message: str) -> dict[str, Any]:
    return {"error": {"code": code, "message": message}}


def _reply(number: Any, outcome: dict[str, Any]) -> bytes:
    return _response(HTTPStatus.OK, json.dumps({"jsonrpc": "2.0", "id": number, **outcome}).encode())


def _response(status: HTTPStatus, body: bytes = b"") -> bytes:
    head = f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    return head.encode() + body

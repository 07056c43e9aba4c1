"""A mock of a hosted API on loopback. It is as strict as they are, and as faulty as a test tells it to be."""

import json
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from agentlab.harness import run_episodes
from agentlab.planner import EndpointPolicy, oracle

COUNTED = {"completion_tokens": 10}  # the mock adds the prompt's tokens


def complaint(body):
    waiting = []
    for message in body["messages"]:
        if message["role"] == "tool":
            if not waiting or message["tool_call_id"] != waiting.pop(0) or not isinstance(message["content"], str):
                return "a result must be text, and follow its call"
        elif waiting:
            return "a call has no result"
        elif not (message["content"] or message.get("tool_calls")):
            return "an empty message"
        waiting += [call["id"] for call in message.get("tool_calls", ())]
    called = [call["function"] for message in body["messages"] for call in message.get("tool_calls", ())]
    names = [tool["function"]["name"] for tool in body.get("tools", ())]
    if not all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in names + [call["name"] for call in called]):
        return "a bad name"
    if body.get("tools") == [] or len(set(names)) < len(names):
        return "a bad list of tools"
    try:
        [json.loads(call["arguments"]) for call in called]
    except ValueError:
        return "arguments are not JSON"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        mock, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with mock.changed:
            mock.requests.append(body)
            mock.keys.append(self.headers["Authorization"])
            mock.open += 1
            mock.most_open = max(mock.most_open, mock.open)
            answer = mock.script.pop(0) if mock.script else mock.usual
            mock.changed.notify_all()
        if self.path != "/v1/chat/completions":
            answer = mock.error(404, "no such path")
        elif reason := complaint(body):
            answer = mock.error(400, reason)
        answer = answer(body) if callable(answer) else answer
        with mock.changed:
            mock.open -= 1
        if answer is None:  # the connection is dropped
            return
        status, content, headers = answer if isinstance(answer, tuple) else (200, answer, {})
        if isinstance(content, dict) and content.get("usage") is COUNTED:
            content = content | {"usage": COUNTED | {"prompt_tokens": mock.tokens(body)}}
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", "Content-Length": len(content), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass


class Mock(ThreadingHTTPServer):
    """Answers from `script`, and then with `usual`. An answer may be a function of the request."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.keys, self.script, self.usual = [], [], [], self.says(calls=[("done", {})])
        self.changed, self.open, self.most_open = threading.Condition(), 0, 0

    def policy(self, **options):
        return EndpointPolicy(self.url, "mock", **options)

    def wait_for(self, requests):
        with self.changed:
            assert self.changed.wait_for(lambda: len(self.requests) >= requests, timeout=60)

    @staticmethod
    def tokens(body):
        """Always odd, so that no count looks like the size of a context."""
        text, images = re.subn(r"base64,[^\"]*", "", json.dumps([body["messages"], body.get("tools")]))
        return (len(text) // 3 + 4000 * images) | 1

    def bill(self, input_price, output_price):
        """For all requests so far, if each was answered with the usual count."""
        return sum(self.tokens(body) * input_price + 10 * output_price for body in self.requests) / 1e6

    @staticmethod
    def says(content=None, calls=(), finish="stop", usage=COUNTED, **message):
        made = [{"name": name, "arguments": a if isinstance(a, str) else json.dumps(a)} for name, a in calls]
        message = {"content": content, "tool_calls": [{"id": "same", "function": f} for f in made] or None, **message}
        return {"choices": [{"message": message, "finish_reason": finish}], **({"usage": usage} if usage else {})}

    @staticmethod
    def error(status, message, code=None, wait=None):
        return status, {"error": {"message": message, "code": code}}, {} if wait is None else {"Retry-After": wait}

    def like(self, reply):
        return self.says(reply.thought, [(action.name, action.arguments) for action in reply.actions])

    def solve(self, tasks):
        """Answer these tasks as the oracle does, and return its episodes."""
        played = run_episodes(oracle(), tasks)
        turns = {episode.goal: episode.turns for episode in played}

        def answer(body):
            done = sum(message["role"] == "assistant" for message in body["messages"])
            return self.like(turns[body["messages"][1]["content"]][done].reply)

        self.usual = answer
        return played

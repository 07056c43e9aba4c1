"""One request over HTTP, in the fields that this server takes.

The `openai` client is not used, since it adds the headers and the account of OPENAI_* variables for any server.
"""

import json
import re
import time
import warnings
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import httpx2

from agentlab.errors import RunError
from agentlab.planner.endpoint.answers import Answer, read_answer
from agentlab.planner.endpoint.keys import is_local, key_for
from agentlab.planner.endpoint.refusals import BAD_REQUEST, Failed, read_refusal

MAX_RESPONSE_BYTES = 16 * 2**20

Renaming = dict[str, str | None]  # the fields that a server refuses, and what it takes in their place


class Connection:
    """The `optional` fields of a request are left out for a server that refuses them."""

    def __init__(self, url: str, key_variable: str | None, timeout: float, optional: Collection[str]) -> None:
        self.url, self._timeout, self._optional = url, timeout, optional
        self._key = key_for(url, key_variable)
        self._client = httpx2.Client(
            headers={"Authorization": f"Bearer {self._key.value}"} if self._key.value else {},
            timeout=httpx2.Timeout(timeout, connect=min(timeout, 10)),
            limits=httpx2.Limits(max_connections=None),
            follow_redirects=True,  # httpx drops the key on the way to another origin
            trust_env=not (url.startswith("http://") and is_local(url)),  # a proxy could read the key
        )
        self._reached = False
        self._renaming: Renaming | None = None  # settled by the first answer

    def send(self, request: Mapping[str, Any]) -> Answer:
        """Raises `Failed` when this request fails, and `RunError` when every other would too."""
        settled = self._renaming
        renaming = settled or {}
        while True:
            body = {name: value for field, value in request.items() if (name := renaming.get(field, field))}
            try:
                answer = self._send(body, request["max_tokens"])
            except Failed as error:
                if settled is not None or not (change := self._change(body, error)):
                    raise
                renaming = renaming | change
            else:
                self._settle(renaming)
                return answer

    def _settle(self, renaming: Renaming) -> None:
        if self._renaming is None:
            self._renaming = renaming
            if refused := sorted(field for field, name in renaming.items() if not name):
                warnings.warn(f"{self.url} refuses {', '.join(refused)}, so its own defaults hold", stacklevel=1)

    def _change(self, body: Mapping[str, Any], error: Failed) -> Renaming:
        """What to try next. A server that does not say which field it refuses gets none of the optional ones."""
        if error.status not in BAD_REQUEST or error.full:
            return {}
        if "max_tokens" in body and "max_completion_tokens" in str(error):
            return {"max_tokens": "max_completion_tokens"}
        optional = [field for field in self._optional if field in body]
        return dict.fromkeys([field for field in optional if re.search(rf"\b{field}\b", str(error))] or optional)

    def _send(self, body: dict[str, Any], max_tokens: int) -> Answer:
        status, headers, content = self._exchange(body)
        self._reached = True
        try:
            # Half a character could be neither sent back nor shown, so it becomes a question mark.
            text = json.dumps(json.loads(content), ensure_ascii=False).encode(errors="replace").decode()
            response = json.loads(self._key.hidden_in(text))
        except (ValueError, RecursionError):
            response = self._key.hidden_in(content.decode(errors="replace"))
        if status == 200:
            with suppress(ValueError):
                answer = read_answer(response, max_tokens)
                if (finish := response["choices"][0].get("finish_reason")) in ("error", "abort"):
                    raise Failed(f"the reply ended as {finish}", again=True, billed=True)
                return answer
        return read_refusal(self.url, self._key, status, headers, response)

    def _exchange(self, body: dict[str, Any]) -> tuple[int, Mapping[str, str], bytes]:
        deadline, content = time.monotonic() + self._timeout, bytearray()
        try:
            with self._client.stream("POST", f"{self.url}/chat/completions", json=body) as response:
                for chunk in response.iter_bytes():
                    content += chunk
                    if len(content) > MAX_RESPONSE_BYTES:
                        raise Failed("the response is over the limit of 16 MiB", billed=True)
                    if time.monotonic() > deadline:  # the client's timeout starts again with every byte
                        raise httpx2.ReadTimeout("")
                return response.status_code, response.headers, bytes(content)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            cause = f"cannot be reached ({self._key.hidden_in(str(error))})"
            if not self._reached:
                raise RunError(f"{self.url}: {cause}. Check the URL, and that the server is running") from None
            raise Failed(cause, again=True) from None
        except httpx2.TimeoutException:
            raise Failed(f"no answer within the timeout of {self._timeout:g} s", again=True, billed=True) from None
        except httpx2.HTTPError:
            raise Failed("the connection broke", again=True, billed=True) from None

"""A small travel site on loopback. Each episode has its own, whose bookings are the evidence."""

from collections.abc import Mapping
from functools import partial
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from jinja2 import Environment

from agentlab.emulator.web import Browser, LocalServer, Site
from agentlab.episode import Record

PAGE = Environment(autoescape=True).from_string("""<!doctype html><meta charset="utf-8"><title>Wayfare</title>
<style>body { font: 16px sans-serif; margin: 16px } h1 { color: #0b5394; margin: 0 0 8px } li { margin: 8px 0 }
ul { list-style: none; padding: 0 } form { display: inline } a, input, select { margin-right: 10px }</style>
<h1>Wayfare</h1><p><a href="/">Search</a><a href="/bookings">My bookings</a></p>
{% if path == "/bookings" %}<ul>
{% for code in bookings %}<li>Booked: {{ code }}, reference {{ offers[code].reference }}
<form method="post" action="/cancel"><button name="code" value="{{ code }}">Cancel {{ code }}</button></form></li>
{% else %}<li>You have no bookings.</li>{% endfor %}</ul>
{% else %}<form><select name="kind" aria-label="Kind">
{% for each in ("train", "hotel") %}<option {{ "selected" if each == kind }}>{{ each }}</option>{% endfor %}
</select><input name="town" aria-label="Town" value="{{ town }}"><button>Find</button></form><ul>
{% for code, offer in offers.items() if offer.kind == kind and offer.town.lower() == town.strip().lower() %}
<li>{{ code }}, {{ "leaves at " ~ offer.time ~ ", " if offer.kind == "train" }}{{ offer.price }} euros
{% if offer.full %}(sold out){% else %}
<form method="post" action="/book"><button name="code" value="{{ code }}">Book {{ code }}</button></form>
{% endif %}</li>
{% else %}{% if town %}<li>Nothing found.</li>{% endif %}{% endfor %}</ul>{% endif %}""")
MAX_FORM = 1000


class TravelSite(Browser):
    """`offers` are by code, each with a `kind`, `town`, `time`, `price`, `reference`, and whether it is `full`."""

    def __init__(self, offers: Mapping[Any, Record]) -> None:
        super().__init__(Site("http://127.0.0.1", size=(520, 360)))
        self.offers, self.bookings, self.repeatable = offers, list[str](), True
        self._server: LocalServer | None = None

    def reset(self) -> None:
        self.close()
        self.bookings, server = [], LocalServer(partial(_Pages, self))
        self.site = Site(server.url, size=self.site.size)
        try:
            super().reset()
        finally:
            self._server = server

    def close(self) -> None:
        super().close()
        if self._server:
            self._server.server_close()
            self._server = None

    def evidence(self) -> tuple[str, ...]:
        return tuple(self.bookings)


class _Pages(BaseHTTPRequestHandler):
    def __init__(self, site: TravelSite, *given: Any) -> None:
        self.site = site
        super().__init__(*given)

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        asked = {"kind": "train", "town": ""} | {k: v for k, v in parse_qsl(url.query) if k in ("kind", "town")}
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(
            PAGE.render(path=url.path, offers=self.site.offers, bookings=self.site.bookings, **asked).encode()
        )

    def do_POST(self) -> None:
        form = self.rfile.read(min(int(self.headers.get("Content-Length", 0)), MAX_FORM))
        code = dict(parse_qsl(form.decode(errors="replace"))).get("code", "")
        if self.path == "/book" and code in self.site.offers and not self.site.offers[code]["full"]:
            self.site.bookings.append(code)
        elif self.path == "/cancel" and code in self.site.bookings:
            self.site.bookings.remove(code)
        self.send_response(303)
        self.send_header("Location", "/bookings")
        self.end_headers()

    def log_message(self, *_: Any) -> None:
        """Every request would print a line."""

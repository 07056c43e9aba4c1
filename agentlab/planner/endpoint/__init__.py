"""An OpenAI-compatible server as a policy.

`policy` makes a request of each context. `service` answers it from the cache or under the cap, retries it, and finds
whose failure it is. `connection` is one exchange over HTTP.
"""

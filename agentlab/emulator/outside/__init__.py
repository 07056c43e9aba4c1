"""Tools that are defined outside Python, by JSON schemas or by an MCP server."""

"""Tools that are declared by JSON schemas, and the backends that answer for them: an MCP server, or a model."""

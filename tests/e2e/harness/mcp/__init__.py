"""MCP servers for tests: scripted, behind a login, or on the official SDK."""

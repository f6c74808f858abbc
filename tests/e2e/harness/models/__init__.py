"""Scripted model servers, and the rules that they hold requests to."""

"""Issuing, rotating and serving TLS certificates."""

"""The two aiohttp services: wire formats, probes and metrics."""

"""The shell that both servers run in: listeners, TLS, callers, probes, logs and shutdown."""

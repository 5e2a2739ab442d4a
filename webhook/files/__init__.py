"""Readers of the files that users give podrank: YAML, manifests and snapshots."""

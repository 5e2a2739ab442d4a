"""Slim forms of the Kubernetes objects that podrank reads."""

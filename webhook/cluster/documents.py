"""Kubernetes objects from files."""


class InvalidFile(Exception):
    pass

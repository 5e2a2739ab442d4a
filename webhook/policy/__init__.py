"""The policy file, and a pod's rank under it."""

"""kube-scheduler's filters and podrank's rules, restated by brute force over manifests.

It imports nothing from podrank, and tests/control_plane/test_filter_parity.py holds it to a real scheduler.
"""

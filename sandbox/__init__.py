"""A real Kubernetes control plane on loopback, for the tests, the benchmarks and `make sandbox`.

Not part of the wheel.
"""

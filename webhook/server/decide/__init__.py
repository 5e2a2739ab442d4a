"""`podrank decide`, the sidecar."""

"""`podrank mutate`: admission, without a cluster."""

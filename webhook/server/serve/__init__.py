"""`podrank serve`, the admission webhook."""

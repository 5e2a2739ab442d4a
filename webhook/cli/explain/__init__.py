"""`podrank explain`: what it is asked about, what it finds, and how that is printed."""

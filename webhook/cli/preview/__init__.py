"""`podrank preview`: its report for a terminal, and as a page."""

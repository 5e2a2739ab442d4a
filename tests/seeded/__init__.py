"""Small, crowded clusters from a seed: a plain draft, and functions that each add one complication."""

"""The cluster, arranged for judging and searching and kept current as it changes."""

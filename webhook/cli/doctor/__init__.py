"""The checks behind `podrank doctor`. None of them changes the cluster."""

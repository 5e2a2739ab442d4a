"""Carries out preemption on the replica that holds the Lease: a queue, the writes, and their Events."""

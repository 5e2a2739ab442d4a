"""The cluster arranged for preemption: kept current as it changes, and handed out as snapshots."""

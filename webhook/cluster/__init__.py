"""Everything that reads or writes a cluster, or a snapshot file of one."""

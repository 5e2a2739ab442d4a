"""What kube-scheduler and Volcano are told, and what is held back for them afterwards."""

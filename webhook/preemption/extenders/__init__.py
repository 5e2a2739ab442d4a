"""What kube-scheduler and Volcano are told, and what is assumed of them afterwards."""

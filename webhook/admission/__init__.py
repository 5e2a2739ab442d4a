"""What happens to a new or updated pod. Pure rules."""

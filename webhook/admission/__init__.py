"""What happens to a new pod or Reservation. Pure rules."""

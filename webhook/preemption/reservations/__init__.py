"""What to do next for a Reservation that needs another's room."""

"""What podrank is compared with."""

"""Who may evict whom, and the cheapest way to make room. Pure rules."""

"""What to do next for a preemptor that waits for room.

It follows from the cluster as it stands, so a new leader comes to the same next step as the old one.
"""

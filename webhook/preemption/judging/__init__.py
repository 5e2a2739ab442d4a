"""May this preemptor evict that victim, and if not, why?"""

"""podrank: how important is this pod, and who may evict whom?"""

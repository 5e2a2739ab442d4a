"""Which victims, on which nodes?"""

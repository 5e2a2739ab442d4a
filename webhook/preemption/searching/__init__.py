"""Which victims, on which node?"""

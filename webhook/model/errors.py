class Unreadable(ValueError):
    """A field holds something that Kubernetes would not understand either."""

"""What costa, qisk and camit share. Each carries a copy as ``<package>._shared``."""

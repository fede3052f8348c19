"""costa-plus, our own method. `method` has the outline; each other file is one of its steps."""

from .method import CostaPlus

__all__ = ["CostaPlus"]

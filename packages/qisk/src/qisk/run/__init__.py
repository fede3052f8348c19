"""The job of ``qisk run``: its state, its scores and its output."""

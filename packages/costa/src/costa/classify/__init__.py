"""The user's job: label photos, correct the labels, and hand them to other tools."""

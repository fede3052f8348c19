"""The one training loop, which encoders, students and generators share."""

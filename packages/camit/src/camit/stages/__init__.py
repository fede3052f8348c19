"""What a stage is, and running one here or on Ray."""

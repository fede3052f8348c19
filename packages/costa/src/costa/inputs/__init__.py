"""What the user brings: class names, examples and images, and the `Task` that they make."""

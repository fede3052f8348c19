"""From a user's table to rows of numbers, and from predictions back to a file."""

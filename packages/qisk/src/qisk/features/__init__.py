"""From the values of named columns to rows of numbers, alike for Python, tables and requests."""

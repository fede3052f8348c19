"""From a table's rows of text to features and labels."""

"""Small parts that know nothing of a data set: distances, name matching, HTTP, results."""

"""Asks a vision-language model to fill in a form about a crop, here or on a server."""

"""Brings photos in: from files, from Flickr and from URLs."""

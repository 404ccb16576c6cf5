"""Frozen pretrained networks, which turn each image into a row of numbers."""

"""Masks, noise and the accountant: what wraps a site's terms before they leave."""

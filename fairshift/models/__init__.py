"""Classifiers as an encoder and a head."""

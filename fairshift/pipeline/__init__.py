"""The stages, and the workflows over them.

    read → encode → score → post-process → evaluate → report

A scorer is trained, loaded or a column. From there on, every workflow takes the same stages.
"""

"""A file for each federated method. They import torch only when they train."""

"""Autoencoders that coevolve on a ring, and their single-model baseline."""

"""Profiles the memory of a block of code, a test or a cell, and reads captures as tables."""

"""Checks samples within a budget: a small one whole, a large one in spots and in parts."""

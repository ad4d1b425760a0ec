"""Reads a live graph into plain records, which pictures and explanations are made from.

entries.py has the records, names.py finds what the user calls each, and snapshot.py reads.
"""

"""Figures, words and the HTML page. Nothing here knows of a store."""

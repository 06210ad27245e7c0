"""Consolidation templates, as NAME/vN.jinja. A released version is never edited."""

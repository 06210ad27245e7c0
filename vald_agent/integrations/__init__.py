"""Guarding the conversations of LangChain models and agents."""

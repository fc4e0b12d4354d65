"""Readers that turn a model into graph IR."""

"""Pipelines that mix Python passes with native ones."""

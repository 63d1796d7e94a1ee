"""The stages, and the passes between them that belong to no other package."""

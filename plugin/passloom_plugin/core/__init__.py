"""Everything a pass needs that is not about one dialect."""

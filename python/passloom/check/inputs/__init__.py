"""Makes up arguments for a function, from its signature."""

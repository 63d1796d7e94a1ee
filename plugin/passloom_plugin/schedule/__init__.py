"""Makes scf loop nests fast, from the facts on their loops and not from what they compute."""

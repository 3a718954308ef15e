"""How each domain (games, images, tables) trains and evaluates a task."""

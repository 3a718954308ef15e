"""Silver and Mahfuz's three studies, which use the generators but not the task loop."""

"""From files and rows as people send them to matrices of numbers."""

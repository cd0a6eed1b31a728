def column(*cells, separator=";"):
    """A CSV with these cells in its column x."""
    return f"x{separator}k\n" + "".join(f"{cell}{separator}k\n" for cell in cells)

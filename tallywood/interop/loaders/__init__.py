"""Other libraries' tree models. Each loader describes one as a `Foreign`, from which `builder` makes our own form."""

"""Array code and contracts that every other layer builds on."""

"""The greylag goose optimisers, and the functions that they are measured on."""

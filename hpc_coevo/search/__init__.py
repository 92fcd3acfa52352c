"""The optimisers, each with `ask` and `tell`, and what drives them."""

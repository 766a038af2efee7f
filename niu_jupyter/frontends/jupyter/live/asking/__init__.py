"""The widgets in which a person decides: cards, forms and the review table."""

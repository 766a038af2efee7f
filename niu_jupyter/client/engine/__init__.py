"""Only for pickles of released results, which name a module under here."""

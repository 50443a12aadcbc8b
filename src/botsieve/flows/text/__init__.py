"""From lines of text to a table of named cells, whatever the cells mean."""

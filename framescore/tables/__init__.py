"""Tables and annotation files as people save them: their cells, columns and times."""

"""The emotion corpora's layouts, and how `check` reads ratings, sound and faces."""

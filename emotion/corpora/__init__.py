"""The emotion corpora's layouts."""

"""The speaking corpora's layouts."""

"""The speaking corpora's layouts, and how `check` reads speaking labels."""

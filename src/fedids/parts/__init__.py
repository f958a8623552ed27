"""Parts of one's own: what they are written with, and how fedids gets to know them."""

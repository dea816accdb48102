"""`regions`, our own method: a few vectors for each photograph, and a crop's best match among them."""

"""The live page: `watch` and `pulse` note what passes, `recent` lists it, `page` serves it."""

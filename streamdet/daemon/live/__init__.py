"""The live page: `watch` keeps what passes, `pictures` and `recent` draw it, `page` serves it."""

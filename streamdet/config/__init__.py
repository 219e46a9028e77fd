"""The config file: `schema` lists its keys, and `loading` reads and checks it."""

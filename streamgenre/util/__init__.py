"""Small tools that several folders need: atomic writes, tables, TLS and the array type."""

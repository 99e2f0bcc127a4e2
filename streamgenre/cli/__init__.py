"""The `streamgenre` command: a parser, and a module for each subcommand."""

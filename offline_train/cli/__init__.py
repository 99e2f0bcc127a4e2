"""The `streamgenre-train` command: a parser, and a module for each subcommand."""

"""The command line: parse, call `affstore.Store`, print."""

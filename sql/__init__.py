"""The views and macros that `affstore sql` offers. Files load in name order."""

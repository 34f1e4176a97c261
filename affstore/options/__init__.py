"""Every option, declared once with its type, help, default and check.

`declaration` turns a group of options into a method's signature and docstring, and checks a call against it.
The command line builds its flags from the same groups. Nothing here imports NumPy, so `--help` is quick.
"""

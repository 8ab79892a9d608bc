"""What the frameworks' probes share.

These modules, and each framework's probe.py, run inside the environment that is verified. So they keep to Python 3.6,
and import only one another, with `from MODULE import NAME`. verify/program.py joins them into one program.
"""

"""One module for each kind of value, with the function that turns user input into a payload.

Most need numpy, Pillow or torch, so nothing is imported here. Import a module where it is used.
"""

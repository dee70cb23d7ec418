"""Electron-microscopy volumes: reading, writing, and finding the labelled ones in a data set."""

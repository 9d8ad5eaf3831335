"""The napari plugin: the dock widget, and the reader, writer and sample hooks."""

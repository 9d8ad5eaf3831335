import os

# Without a settings file, napari neither reads nor changes the preferences of whoever runs this.
os.environ["NAPARI_CONFIG"] = ""

"""What is expected of a scene before the frames are seen."""

"""What the frames reveal about the camera: motion, levels, blur, noise and smoothness."""

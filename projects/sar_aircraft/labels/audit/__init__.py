"""Find duplicate and overlapping images in a data set, without comparing all pairs of images."""

"""Find what repeats in a data set. Nothing here compares all pairs of images."""

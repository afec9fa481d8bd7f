"""What a network is fed: crops, whole images and chips, augmented and in batches."""

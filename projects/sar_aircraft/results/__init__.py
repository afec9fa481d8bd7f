"""What was found in a scene, and the files and pages that hold it."""

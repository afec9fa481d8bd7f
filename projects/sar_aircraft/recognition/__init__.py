"""From a recogniser network's outputs to types: kernel SVM, templates, calibration. No torch."""

"""Simulated radar scenes of airports and of the sea, to train on and to test with."""

"""One importer for each model format. An importer makes a graph; inputs, labels and calibration are not its job."""

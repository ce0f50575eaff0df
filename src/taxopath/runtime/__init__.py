"""What any program needs, whatever it classifies: threads, kernels, progress, safe writing and optional packages."""

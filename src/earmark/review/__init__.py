"""A page for playing a scan's detections, labeling them, and saving the verdicts as a manifest."""

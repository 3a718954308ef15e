"""Vector environments (ale-py, MinAtar, Gymnasium) and episode evaluation."""

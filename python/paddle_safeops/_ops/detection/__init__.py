"""The detection ops: region proposals, moving rois between FPN levels, and NMS."""

//! Detection and classification data sets, image transforms and COCO evaluation.

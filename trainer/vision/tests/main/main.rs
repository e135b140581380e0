//! Everything that needs only Rust.

mod box_errors;
mod class_trees;
mod classes;
mod coco;
mod coco_exports;
mod crowded_scores;
mod damage;
mod evaluation;
mod exports;
mod fields;
mod folder;
mod frames;
mod hold_out;
mod image_files;
mod images;
mod label_files;
mod layouts;
mod preparation;
mod random_streams;
mod reading;
mod sketch;
mod tiff_files;
mod transforms;
mod unexplained;
mod voc;
mod yolo;

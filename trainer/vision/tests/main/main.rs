//! Everything that needs only Rust.

mod classes;
mod coco;
mod damage;
mod evaluation;
mod fields;
mod folder;
mod frames;
mod image_files;
mod images;
mod layouts;
mod preparation;
mod reading;
mod tiff_files;
mod transforms;
mod voc;
mod yolo;

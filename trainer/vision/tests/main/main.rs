//! Everything that needs only Rust.

mod coco;
mod damage;
mod evaluation;
mod fields;
mod folder;
mod images;
mod layouts;
mod reading;
mod transforms;
mod voc;
mod yolo;

//! Pascal VOC: one XML file for each image.

use std::collections::HashSet;
use std::path::PathBuf;

use roxmltree::{Document, Node};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::labelled::{self, Labels};
use super::sidecars::SidecarFormat;
use crate::Result;
use crate::dataset::files::{self, Finder, class_name, has_extension, parent_of};
use crate::dataset::scan::{FileKind, Index, Listing};
use crate::dataset::{Annotation, Dataset, LabelFormat, Problem, ProblemKind};

pub(super) const FORMAT: SidecarFormat =
    SidecarFormat { format: LabelFormat::Voc, kind: FileKind::Voc, extension: "xml", parse };

/// A folder of Pascal VOC labels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Voc {
    /// The folder that holds the XML files and the images, in folders of any name.
    pub root: PathBuf,
    /// A file with one name a line, or an image's and an XML file's path; by default all are used.
    #[serde(default)]
    pub list: Option<PathBuf>,
    /// The class names in order; by default those that occur, sorted.
    #[serde(default)]
    pub classes: Option<Vec<String>>,
    /// A file with one class name a line, instead of `classes`.
    #[serde(default)]
    pub label_file: Option<PathBuf>,
}

impl Voc {
    /// The settings for all labels in `root`.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), list: None, classes: None, label_file: None }
    }

    /// Reads the labels. Images and categories are numbered from 1.
    pub fn open(&self) -> Result<Dataset> {
        let here =
            if self.root.as_os_str().is_empty() { ".".as_ref() } else { self.root.as_path() };
        let listing = Listing::of(here, usize::MAX)?;
        let mut xml_files: Vec<_> = listing.labels.iter().map(|(file, _)| file.clone()).collect();
        let usual = Finder::default().find(here, "Annotations");
        xml_files.retain(|file| has_extension(file, &["xml"]));
        if let Some(usual) = usual.filter(|usual| xml_files.iter().any(|f| f.starts_with(usual))) {
            xml_files.retain(|file| file.starts_with(&usual));
        }
        let sidecars = match &self.list {
            Some(list) => FORMAT.listed(list, here, &Index::new(here, xml_files))?,
            None => xml_files.into_iter().map(|file| (file, None)).collect(),
        };
        let classes = match (&self.classes, &self.label_file) {
            (None, Some(file)) => Some(files::read_lines(file)?),
            (classes, _) => classes.clone(),
        };
        let classes = classes.map(|names| names.iter().map(|name| class_name(name)).collect());
        let source = self.list.as_ref().unwrap_or(&self.root);
        let mut dataset =
            labelled::dataset(source, FORMAT.open(sidecars, &listing.images, false), classes)?;
        if self.list.is_none() {
            let used: HashSet<_> = dataset.records.iter().map(|record| &record.path).collect();
            let folders: HashSet<_> = used.iter().map(|image| parent_of(image)).collect();
            for image in listing.images.files() {
                if !used.contains(image) && folders.contains(parent_of(image)) {
                    let detail = "has no usable XML file, so it is left out";
                    dataset.problems.push(Problem::new(image, ProblemKind::Unlabelled, detail));
                }
            }
        }
        Ok(dataset)
    }
}

fn parse(text: &str) -> Result<Labels, String> {
    let document = Document::parse(text.trim_start()).map_err(|e| format!("bad XML: {e}"))?;
    let root = document.root_element();
    if !is_named(root, "annotation") {
        return Err(format!("starts with <{}>, not with <annotation>", root.tag_name().name()));
    }
    let side = |name| files::parse_number(text_of(child(root, "size")?, name)?).ok();
    let mut labels = Labels::of_image(text_of(root, "filename").unwrap_or_default())?;
    labels.set_size(side("width"), side("height"));
    for node in root.children().filter(|&node| is_named(node, "object")) {
        let line = || document.text_pos_at(node.range().start).row;
        labels.objects.push(object(node).map_err(|cause| format!("line {}: {cause}", line()))?);
    }
    Ok(labels)
}

/// Coordinates are taken as written: the devkit counts from 1, but most tools count from 0.
fn object(node: Node) -> Result<(String, Annotation), String> {
    let name = text_of(node, "name").ok_or("the <object> has no <name>")?;
    let corners = child(node, "bndbox").ok_or("the <object> has no <bndbox>")?;
    let [x0, y0, x1, y1] = ["xmin", "ymin", "xmax", "ymax"].map(|tag| {
        let word = text_of(corners, tag).ok_or_else(|| format!("the <bndbox> has no <{tag}>"))?;
        files::parse_number(word).map_err(|cause| format!("<{tag}> {cause}"))
    });
    let (x0, y0) = (x0?, y0?);
    let flag = text_of(node, "difficult").unwrap_or_default();
    let difficult = flag == "1" || flag.eq_ignore_ascii_case("true");
    let annotation = Annotation { difficult, ..Annotation::new([x0, y0, x1? - x0, y1? - y0], 0) };
    Ok((class_name(name), annotation))
}

fn is_named(node: Node, name: &str) -> bool {
    node.tag_name().name().eq_ignore_ascii_case(name)
}

fn child<'a, 'input>(node: Node<'a, 'input>, name: &str) -> Option<Node<'a, 'input>> {
    node.children().find(|&child| is_named(child, name))
}

fn text_of<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    child(node, name)?.text().map(str::trim).filter(|text| !text.is_empty())
}

//! Pascal VOC: one XML file for each image.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use roxmltree::{Document, Node};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::files::{self, Finder, IMAGE_EXTENSIONS, class_name, name_of, parent_of};
use super::{Annotation, Dataset, Problem, ProblemKind, Record};
use crate::{Error, Result, Size};

/// A folder of Pascal VOC labels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Voc {
    /// The folder with `Annotations` and `JPEGImages`, or with XML files beside their images.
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

/// What one XML file says.
struct Labels {
    file_name: String,
    size: Option<Size>,
    objects: Vec<(String, Annotation)>,
}

impl Voc {
    /// The settings for all labels in `root`.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), list: None, classes: None, label_file: None }
    }

    /// Reads the labels. Images and categories are numbered from 1.
    pub fn open(&self) -> Result<Dataset> {
        let mut finder = Finder::default();
        let mut folder = |names: &[&str]| {
            let mut found = names.iter().filter_map(|name| finder.find(&self.root, name));
            found.next().unwrap_or_else(|| self.root.clone())
        };
        let xml_dir = folder(&["Annotations", "xmls", "xml", "labels"]);
        let image_dir = folder(&["JPEGImages", "images", "imgs", "img"]);
        let entries = match &self.list {
            Some(list) => self.listed(list, &xml_dir, &mut finder)?,
            None => {
                files::files_below(&xml_dir, &["xml"])?.into_iter().map(|x| (x, None)).collect()
            }
        };

        let (mut labelled, mut problems) = (Vec::new(), Vec::new());
        for (id, (xml, image)) in (1..).zip(entries) {
            let parse = |text: String| parse(&text).map_err(|cause| Error::file(&xml, cause));
            let labels = match files::read_text(&xml).and_then(parse) {
                Ok(labels) => labels,
                Err(error) => {
                    problems.push(Problem::from_error(&xml, ProblemKind::BadLabels, error));
                    continue;
                }
            };
            let dir = image_dir.join(parent_of(&xml).strip_prefix(&xml_dir).unwrap_or("".as_ref()));
            let image = image.unwrap_or_else(|| image_of(&xml, &labels, &dir, &mut finder));
            let named = labels.file_name.rsplit(['/', '\\']).next().unwrap_or_default();
            if !files::folded(&name_of(&image)).starts_with(&files::folded(named)) {
                let detail = format!("names {named:?}, but {:?} is used", name_of(&image));
                problems.push(Problem::new(&xml, ProblemKind::WrongName, detail));
            }
            labelled.push((
                xml,
                Record { size: labels.size, ..Record::new(id, image) },
                labels.objects,
            ));
        }

        let names: Vec<String> = match (&self.classes, &self.label_file) {
            (Some(classes), _) => classes.iter().map(|name| class_name(name)).collect(),
            (_, Some(file)) => files::read_lines(file)?.iter().map(|n| class_name(n)).collect(),
            _ => {
                let names =
                    labelled.iter().flat_map(|(_, _, objects)| objects).map(|(name, _)| name);
                names.collect::<BTreeSet<_>>().into_iter().cloned().collect()
            }
        };
        let class_of: HashMap<&String, usize> = names.iter().zip(0..).collect();
        let mut records = Vec::new();
        for (xml, mut record, objects) in labelled {
            for (name, annotation) in objects {
                if let Some(&class) = class_of.get(&name) {
                    record.annotations.push(Annotation { class, ..annotation });
                } else {
                    let detail = format!("{name:?} is not among the classes");
                    problems.push(Problem::new(&xml, ProblemKind::UnusedLabel, detail));
                }
            }
            records.push(record);
        }
        if self.list.is_none() {
            let used: HashSet<&PathBuf> = records.iter().map(|record| &record.path).collect();
            for image in files::image_files(&image_dir)?.iter().filter(|i| !used.contains(i)) {
                let detail = "has no usable XML file, so it is left out";
                problems.push(Problem::new(image, ProblemKind::Unlabelled, detail));
            }
        }
        Dataset::from_names(self.list.as_ref().unwrap_or(&self.root), names, 1, records, problems)
    }

    /// The XML files that `list` names, each with its image where the list gives that too.
    fn listed(
        &self,
        list: &Path,
        xml_dir: &Path,
        finder: &mut Finder,
    ) -> Result<Vec<(PathBuf, Option<PathBuf>)>> {
        let entry = |line: &String| {
            let mut gaps = line.match_indices([' ', '\t']).map(|(at, _)| line.split_at(at));
            let is_image = |name: &str| files::has_extension(name.as_ref(), IMAGE_EXTENSIONS);
            if let Some((image, xml)) = gaps.find(|(image, _)| is_image(image)) {
                let mut locate =
                    |name| finder.find(&self.root, name).unwrap_or_else(|| self.root.join(name));
                return (locate(xml.trim()), Some(locate(image)));
            }
            let stem = line.rsplit_once('.').filter(|_| is_image(line)).map_or(&**line, |s| s.0);
            let name = format!("{stem}.xml");
            (finder.find_moved(xml_dir, &name).unwrap_or_else(|| xml_dir.join(name)), None)
        };
        Ok(files::read_lines(list)?.iter().map(entry).collect())
    }
}

/// Renaming files leaves `<filename>` behind, so the XML file's own name is trusted first.
fn image_of(xml: &Path, labels: &Labels, dir: &Path, finder: &mut Finder) -> PathBuf {
    let stem = name_of(&xml.with_extension(""));
    let named = finder.find_moved(dir, &labels.file_name);
    (named.clone().filter(|named| name_of(&named.with_extension("")) == stem))
        .or_else(|| finder.find_stem(dir, &stem, IMAGE_EXTENSIONS))
        .or(named)
        .unwrap_or_else(|| dir.join(stem + ".jpg"))
}

fn parse(text: &str) -> Result<Labels, String> {
    let document = Document::parse(text.trim_start()).map_err(|e| format!("bad XML: {e}"))?;
    let root = document.root_element();
    if !is_named(root, "annotation") {
        return Err(format!("starts with <{}>, not with <annotation>", root.tag_name().name()));
    }
    let side = |name| files::parse_number(text_of(child(root, "size")?, name)?).ok();
    let size = side("width").zip(side("height")).map(|(w, h)| Size::new(w as u32, h as u32));
    let object = |node: Node| {
        let line = || document.text_pos_at(node.range().start).row;
        object(node).map_err(|cause| format!("line {}: {cause}", line()))
    };
    let objects = root.children().filter(|&node| is_named(node, "object"));
    Ok(Labels {
        file_name: text_of(root, "filename").unwrap_or_default().to_owned(),
        size: size.filter(|size| size.area() > 0),
        objects: objects.map(object).collect::<Result<_, _>>()?,
    })
}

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

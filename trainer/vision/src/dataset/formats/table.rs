//! CSV tables with one box in each row, as scripts and spreadsheets save them.

use std::collections::HashMap;

use csv::{ReaderBuilder, StringRecord, Trim};

use super::labelled::Labels;
use super::whole_files::Table;
use crate::dataset::Annotation;
use crate::dataset::files::{is_image, parse_number, quoted};
use crate::dataset::layout::FileKind;

/// A title or notes may take up so many rows above the header.
const ROWS_ABOVE_HEADER: usize = 20;

/// Column names in lower case and without punctuation, the most telling first.
const IMAGE: &[&str] = &[
    "filename",
    "imagepath",
    "filepath",
    "imagename",
    "imagefile",
    "imgpath",
    "imgname",
    "path",
    "file",
    "image",
    "img",
    "imageid",
    "frame",
];
const CLASS: &[&str] = &[
    "class",
    "classname",
    "label",
    "labelname",
    "category",
    "categoryname",
    "name",
    "classid",
    "categoryid",
];
const CORNERS: [&[&str]; 4] = [
    &["xmin", "x1", "left", "xtl"],
    &["ymin", "y1", "top", "ytl"],
    &["xmax", "x2", "right", "xbr"],
    &["ymax", "y2", "bottom", "ybr"],
];
const SIZE: [&[&str]; 2] = [&["width", "imagewidth"], &["height", "imageheight"]];
const SUBSET: &[&str] = &["split", "subset", "set"];
/// Columns that make a table one of predictions.
const SCORES: &[&str] = &["score", "confidence", "conf"];
/// Columns that give boxes in a way that is not read.
const OTHER_BOXES: &[&str] =
    &["bbox", "bboxes", "boxes", "bboxx", "xcenter", "regionshapeattributes", "xmin", "x1"];

/// Which column holds what.
struct Columns {
    image: usize,
    /// A table of nothing but names and corners has one class.
    class: Option<usize>,
    corners: [usize; 4],
    size: [Option<usize>; 2],
    subset: Option<usize>,
}

/// How a table is written.
struct Dialect {
    delimiter: u8,
    /// The number of rows before the first box.
    skipped: usize,
    columns: Columns,
}

/// Whether a file that starts so is a table of boxes.
pub fn kind_of(start: &str) -> FileKind {
    let has_column =
        |names: &[&str]| first_rows(start).any(|(.., row)| column(&keys(&row), names).is_some());
    let has_image = has_column(IMAGE);
    // Open Images has a `Confidence` of 1 in its labels.
    if has_column(SCORES) && !has_column(&["isgroupof"]) {
        FileKind::Unknown
    } else if dialect(start).is_some() {
        FileKind::Table
    } else if has_image && (has_column(OTHER_BOXES) || (has_column(&["x"]) && has_column(&["y"]))) {
        FileKind::Unread(
            "a table with other columns than filename, class, xmin, ymin, xmax and ymax",
        )
    } else if has_image && start.contains("rectanglelabels") {
        FileKind::Unread("Label Studio CSV")
    } else {
        FileKind::Unknown
    }
}

pub fn parse(text: &str) -> Result<Table, String> {
    let dialect = dialect(text).ok_or(
        "needs a header with filename, class, xmin, ymin, xmax and ymax, \
        or rows of path,x1,y1,x2,y2,class",
    )?;
    let (mut table, mut faults, mut place_of) = (Table::new(), Vec::new(), HashMap::new());
    let mut header = None;
    for (number, row) in rows(text, dialect.delimiter).enumerate() {
        if number + 1 == dialect.skipped {
            header = Some(row.clone());
        }
        // Joining tables repeats the header.
        if number < dialect.skipped
            || row.iter().all(str::is_empty)
            || Some(&row) == header.as_ref()
        {
            continue;
        }
        let line = row.position().map_or(0, |position| position.line());
        let at_line = |cause| format!("line {line}: {cause}");
        let name = row.get(dialect.columns.image).unwrap_or_default();
        if name.is_empty() {
            faults.push(Err(at_line("names no image".to_owned())));
            continue;
        }
        let place = *place_of.entry(name.to_owned()).or_insert_with(|| {
            table.push(Labels::of_image(name).map_err(at_line));
            table.len() - 1
        });
        if let Ok(labels) = &mut table[place]
            && let Err(cause) = dialect.add(&row, labels)
        {
            table[place] = Err(at_line(cause));
        }
    }
    let objects = || table.iter().flatten().flat_map(|labels| &labels.objects);
    let is_tiny = |[x, y, w, h]: [f64; 4]| (x + w).max(y + h) <= 1.0;
    if objects().any(|(_, o)| o.area > 0.0) && objects().all(|(_, object)| is_tiny(object.bbox)) {
        return Err("gives its boxes as shares of the image; multiply them by its size".to_owned());
    }
    table.append(&mut faults);
    Ok(table)
}

/// Each row's image and class, if the table has those columns and holds no predictions.
pub fn classes(text: &str) -> Option<Vec<(String, String)>> {
    first_rows(text).find_map(|(delimiter, number, header)| {
        let keys = keys(&header);
        // `choice` is Label Studio's name for the class of a whole image.
        let class = column(&keys, &["class", "classname", "label", "labels", "category", "choice"]);
        let (image, class) = (column(&keys, IMAGE)?, class?);
        let cells = |row: StringRecord| {
            let class = row.get(class).filter(|class| !class.is_empty())?;
            Some((row.get(image)?.to_owned(), class.to_owned()))
        };
        let rows = rows(text, delimiter).skip(number + 1);
        column(&keys, SCORES).is_none().then(|| rows.filter_map(cells).collect())
    })
}

impl Dialect {
    fn add(&self, row: &StringRecord, labels: &mut Labels) -> Result<(), String> {
        let Columns { class, corners, size, subset, .. } = self.columns;
        let cell = |column: usize| row.get(column).unwrap_or_default();
        let [width, height] = size.map(|column| {
            column
                .map(cell)
                .filter(|text| !text.is_empty())
                .map(|text| self.number(text))
                .transpose()
        });
        let (width, height) = (width?, height?);
        labels.subset = subset.map(cell).unwrap_or_default().to_owned();
        let class = class.map_or("object", cell);
        // A row without a box stands for an image without objects.
        if corners.iter().all(|&column| cell(column).is_empty()) && row.len() > corners[3] {
            labels.set_size(width, height);
            return Ok(());
        }
        let [x0, y0, x1, y1] = corners.map(|column| self.number(cell(column)));
        let (x0, y0, x1, y1) = (x0?, y0?, x1?, y1?);
        if class.is_empty() {
            return Err("the box has no class".to_owned());
        }
        // Some tables give the box's own width and height under these names.
        let is_of_box = |side: Option<f64>, own: f64| side.is_some_and(|s| (s - own).abs() <= 1.0);
        if labels.size.is_none() && !(is_of_box(width, x1 - x0) && is_of_box(height, y1 - y0)) {
            labels.set_size(width, height);
        }
        labels.add(class, Annotation::new([x0, y0, x1 - x0, y1 - y0], 0));
        Ok(())
    }

    /// Spreadsheets separate by semicolons where the comma marks decimals.
    fn number(&self, text: &str) -> Result<f64, String> {
        let may_group = text.rsplit_once(',').is_some_and(|(_, digits)| digits.len() == 3);
        if may_group && self.delimiter != b';' {
            return Err(format!("the comma in {} may mark decimals or thousands", quoted(text)));
        }
        parse_number(&text.replacen(',', ".", 1)).or_else(|_| parse_number(text))
    }
}

fn dialect(text: &str) -> Option<Dialect> {
    let mut is_first = true;
    first_rows(text).find_map(|(delimiter, number, row)| {
        is_first |= number == 0;
        let with_header = by_name(&keys(&row)).map(|columns| (number + 1, columns));
        let without = || by_position(&row).filter(|_| is_first).map(|columns| (number, columns));
        let found = with_header.or_else(without);
        // Below a header that is not understood, the numbers may be anything.
        is_first &= row.iter().filter(|cell| !cell.is_empty()).count() < 5
            && !row.get(0).is_some_and(|cell| is_image(cell.as_ref()));
        found.map(|(skipped, columns)| Dialect { delimiter, skipped, columns })
    })
}

fn by_name(keys: &[String]) -> Option<Columns> {
    let [x0, y0, x1, y1] = CORNERS.map(|names| column(keys, names));
    let (size, subset) = (SIZE.map(|names| column(keys, names)), column(keys, SUBSET));
    let class = column(keys, CLASS);
    let known = 5 + size.iter().chain([&subset]).flatten().count();
    // Some other column may hold the class, or more corners.
    let is_understood = (class.is_some()
        || keys.iter().filter(|key| !key.is_empty()).count() == known)
        && column(keys, &["x3"]).is_none();
    let columns =
        Columns { image: column(keys, IMAGE)?, class, corners: [x0?, y0?, x1?, y1?], size, subset };
    is_understood.then_some(columns)
}

/// keras-retinanet's `path,x1,y1,x2,y2,class`.
fn by_position(row: &StringRecord) -> Option<Columns> {
    let cells: Vec<&str> = row.iter().collect();
    let [image, x0, y0, x1, y1, _, rest @ ..] = cells.as_slice() else { return None };
    let corners = [x0, y0, x1, y1];
    // One bad cell makes a bad row, not another kind of table.
    let has_box =
        corners.iter().filter(|c| c.replace(',', ".").parse::<f64>().is_ok()).count() >= 3;
    let fits = is_image(image.as_ref())
        && (has_box || corners.iter().all(|cell| cell.is_empty()))
        && rest.iter().all(|cell| cell.is_empty());
    let columns =
        Columns { image: 0, class: Some(5), corners: [1, 2, 3, 4], size: [None; 2], subset: None };
    fits.then_some(columns)
}

fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = StringRecord> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);
    // Text in memory with rows of any length gives no error.
    builder.from_reader(text.as_bytes()).into_records().flatten()
}

/// The first rows, with their numbers, as each delimiter splits them.
fn first_rows(text: &str) -> impl Iterator<Item = (u8, usize, StringRecord)> {
    b",;\t|".iter().flat_map(move |&delimiter| {
        let first = rows(text, delimiter).take(ROWS_ABOVE_HEADER + 1).enumerate();
        first.map(move |(number, row)| (delimiter, number, row))
    })
}

fn keys(header: &StringRecord) -> Vec<String> {
    header
        .iter()
        .map(|name| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), ""))
        .collect()
}

fn column(keys: &[String], names: &[&str]) -> Option<usize> {
    names.iter().find_map(|name| keys.iter().position(|key| key == name))
}

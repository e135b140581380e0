//! A CSV table's delimiter, header and columns.

use csv::{ReaderBuilder, StringRecord, Trim};

use crate::dataset::files::is_image;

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
pub struct Columns {
    pub image: usize,
    /// A table of nothing but names and corners has one class.
    pub class: Option<usize>,
    pub corners: [usize; 4],
    pub size: [Option<usize>; 2],
    pub subset: Option<usize>,
}

/// How a table is written.
pub struct Dialect {
    pub delimiter: u8,
    /// The number of rows before the first box.
    pub skipped: usize,
    pub columns: Columns,
}

pub enum TableContents {
    Boxes,
    /// Boxes in the named form, which is not read.
    Unread(&'static str),
    Unknown,
}

/// What a table that starts so holds.
pub fn contents(start: &str) -> TableContents {
    let has_column =
        |names: &[&str]| first_rows(start).any(|(.., row)| column(&keys(&row), names).is_some());
    let has_image = has_column(IMAGE);
    // Open Images has a `Confidence` of 1 in its labels.
    if has_column(SCORES) && !has_column(&["isgroupof"]) {
        TableContents::Unknown
    } else if dialect(start).is_some() {
        TableContents::Boxes
    } else if has_image && (has_column(OTHER_BOXES) || (has_column(&["x"]) && has_column(&["y"]))) {
        TableContents::Unread(
            "a table with other columns than filename, class, xmin, ymin, xmax and ymax",
        )
    } else if has_image && start.contains("rectanglelabels") {
        TableContents::Unread("Label Studio CSV")
    } else {
        TableContents::Unknown
    }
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

pub fn dialect(text: &str) -> Option<Dialect> {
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

pub fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = StringRecord> {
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

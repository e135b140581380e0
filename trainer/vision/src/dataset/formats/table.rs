//! CSV tables with one box in each row, as scripts and spreadsheets save them.

use std::collections::HashMap;

use csv::StringRecord;

use super::labelled::Labels;
use super::multi_image::Table;
use crate::dataset::Annotation;
use crate::dataset::files::{parse_number, quoted};
use crate::dataset::scan::table_dialect::{Columns, Dialect, dialect, rows};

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
        let line = row.position().map_or(0, |position| line_at(text, position));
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

/// A row's position lies before any empty lines above it, and before the LF of a CRLF.
fn line_at(text: &str, position: &csv::Position) -> u64 {
    let rest = text.bytes().skip(position.byte() as usize);
    let breaks = rest.take_while(|byte| matches!(byte, b'\r' | b'\n'));
    position.line() + breaks.filter(|&byte| byte == b'\n').count() as u64
}

//! `__include__`, `_BASE_` and `_READER_`: a file's includes merge first, then the file. There is
//! one accumulator, so a file that is reached twice is applied twice.

use std::path::Path;
use std::sync::Arc;

use super::Composition;
use crate::dialect::Dialect;
use crate::error::{Error, Report, Result};
use crate::source::{Source, Span};
use crate::tree::{Node, Value};
use crate::{files, overrides};

pub(super) const BATCH_SIZE: [&str; 2] = ["TrainReader", "batch_size"];

impl Composition<'_> {
    pub(super) fn add_including(&mut self, path: &Path, source: &Arc<Source>) -> Result<()> {
        self.include(path, source, &source.span(0..0), true)?;
        if self.dialect == Dialect::PpDet {
            self.derive_filename(path)?;
        }
        Ok(())
    }

    fn include(
        &mut self,
        path: &Path,
        source: &Arc<Source>,
        at: &Span,
        is_entry: bool,
    ) -> Result<()> {
        let mut layer = self.parse(source)?;
        if self.dialect == Dialect::PpDet && !is_entry && layer.children().next().is_none() {
            let message = format!("the base file {} is empty", source.name);
            return Err(Error::Include(Report::at(at, message)));
        }
        let includes = match self.dialect {
            _ if Dialect::of_saved(&source.text).is_some() => None,
            Dialect::PpDet => layer.remove("_BASE_"),
            Dialect::PpDetStatic if is_entry => layer.remove("_READER_"),
            Dialect::PpDetStatic => None,
            _ => layer.child("__include__").cloned(),
        };
        if let Some(includes) = includes.filter(|includes| !includes.is_null()) {
            if self.dialect == Dialect::PpDetStatic && includes.as_list().is_some() {
                return Err(Error::Include(
                    includes.report("`_READER_` takes one path, not a list"),
                ));
            }
            self.files.enter(path, source, at)?;
            for written in includes.one_or_many() {
                let included = self.files.beside(path, self.path_in(written)?);
                let source = self.files.read(&included, Some(&written.span))?;
                self.include(&included, &source, &written.span, false)?;
            }
            self.files.leave();
        }
        self.merge(layer)?;
        self.derive_batch_size()
    }

    fn path_in<'n>(&self, written: &'n Node) -> Result<&'n str> {
        let fault = |message| Err(Error::Include(written.report(message)));
        let Some(path) = written.as_text() else {
            return fault("an include must be a file's path");
        };
        let extension = Path::new(path).extension().unwrap_or_default().to_ascii_lowercase();
        if self.dialect == Dialect::RtDetr && extension != "yml" && extension != "yaml" {
            return fault("only .yml and .yaml files can be included");
        }
        Ok(path)
    }

    fn derive_filename(&mut self, entry: &Path) -> Result<()> {
        let stem = files::stem(entry);
        let span = Source::word("the entry's file name", stem.clone()).whole();
        let name = Node::new(Value::text(&stem), span);
        if let Some(written) = self.root.child("filename").filter(|&written| *written != name) {
            let warning =
                written.report(format!("`filename` is always the entry's name, `{stem}`"));
            self.parser.warnings.push(warning);
        }
        overrides::put(&mut self.root, &["filename".to_owned()], name)
    }

    pub(super) fn batch_size(&self) -> Option<&Node> {
        self.root.find(&BATCH_SIZE)
    }

    pub(super) fn derive_batch_size(&mut self) -> Result<()> {
        const DERIVED_KEY: &str = "train_batch_size";
        match self.batch_size() {
            Some(size)
                if self.dialect == Dialect::PpDetStatic
                    && self.root.child(DERIVED_KEY) != Some(size) =>
            {
                let size = Node { history: Vec::new(), ..size.clone() };
                overrides::put(&mut self.root, &[DERIVED_KEY.to_owned()], size)
            }
            _ => Ok(()),
        }
    }
}

//! A crate's modules, with the names that each defines and the paths that its code mentions.
//!
//! Code that is compiled only for tests is left out.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Item, ItemMod, UseTree};

/// The segments of a path such as `crate::image::Size`.
pub type Segments = Vec<String>;

/// An index into [`ModuleTree::modules`].
pub type ModuleId = usize;
pub const ROOT: ModuleId = 0;

pub struct ModuleTree {
    pub modules: Vec<Module>,
}

#[derive(Default)]
pub struct Module {
    pub name: String,
    pub file: PathBuf,
    pub parent: Option<ModuleId>,
    pub children: HashMap<String, ModuleId>,
    pub items: HashSet<String>,
    /// What its `use` lines bring in, by the name that it has here.
    pub imports: HashMap<String, Vec<Segments>>,
    pub globs: Vec<Segments>,
    /// Every path in its `use` lines, signatures, bodies and macro calls.
    pub mentions: Vec<Segments>,
}

impl ModuleTree {
    /// Reads the crate whose `lib.rs` or `main.rs` is `file`.
    pub fn read(file: &Path) -> Result<Self> {
        let root = Module { name: "crate".into(), file: file.into(), ..Module::default() };
        let mut tree = Self { modules: vec![root] };
        tree.add_items(ROOT, &parse(file)?, &file.with_file_name(""))?;
        Ok(tree)
    }

    /// Whether some path starts with the other crate's `name`.
    pub fn names_crate(&self, name: &str) -> bool {
        self.modules.iter().flat_map(|module| &module.mentions).any(|path| path[0] == name)
    }

    /// The modules from the root down to `module`.
    pub fn lineage(&self, module: ModuleId) -> Vec<ModuleId> {
        let upwards = std::iter::successors(Some(module), |&id| self.modules[id].parent);
        let mut lineage: Vec<_> = upwards.collect();
        lineage.reverse();
        lineage
    }

    /// `folder` holds the files of the module's children.
    fn add_items(&mut self, id: ModuleId, items: &[Item], folder: &Path) -> Result<()> {
        for item in items {
            let (attributes, name) = attributes_and_name(item);
            if attributes.iter().any(is_test_only) {
                continue;
            }
            let module = &mut self.modules[id];
            module.items.extend(name.map(ToString::to_string));
            match item {
                Item::Mod(child) => self.add_child(id, child, folder)?,
                Item::Use(line) => {
                    for (path, name) in flatten(&line.tree, Vec::new()) {
                        module.mentions.push(path.clone());
                        match name {
                            Some(name) => module.imports.entry(name).or_default().push(path),
                            None => module.globs.push(path),
                        }
                    }
                }
                _ => module.visit_item(item),
            }
        }
        Ok(())
    }

    fn add_child(&mut self, parent: ModuleId, child: &ItemMod, folder: &Path) -> Result<()> {
        let (id, name) = (self.modules.len(), child.ident.to_string());
        let (mut file, mut folder) = (self.modules[parent].file.clone(), folder.join(&name));
        let items = match (&child.content, explicit_path(&child.attrs)) {
            (Some((_, items)), _) => items.clone(),
            (None, Some(path)) => {
                file.set_file_name(path);
                folder = file.with_file_name("");
                parse(&file)?
            }
            (None, None) => {
                let beside = folder.with_extension("rs");
                file = if beside.exists() { beside } else { folder.join("mod.rs") };
                parse(&file)?
            }
        };
        // Two modules of one name, for different `cfg`s, count as one.
        let child = *self.modules[parent].children.entry(name.clone()).or_insert(id);
        if child == id {
            self.modules.push(Module { name, file, parent: Some(parent), ..Module::default() });
        }
        self.add_items(child, &items, &folder)
    }
}

impl Visit<'_> for Module {
    fn visit_path(&mut self, path: &syn::Path) {
        self.mentions.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_item_use(&mut self, line: &syn::ItemUse) {
        self.mentions.extend(flatten(&line.tree, Vec::new()).into_iter().map(|(path, _)| path));
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        paths_in(call.tokens.clone(), &mut self.mentions);
    }
}

fn parse(file: &Path) -> Result<Vec<Item>> {
    let parse = || anyhow::Ok(syn::parse_file(&fs::read_to_string(file)?)?.items);
    parse().with_context(|| format!("cannot read {}", file.display()))
}

fn attributes_and_name(item: &Item) -> (&[Attribute], Option<&syn::Ident>) {
    match item {
        Item::Const(item) => (&item.attrs, Some(&item.ident)),
        Item::Enum(item) => (&item.attrs, Some(&item.ident)),
        Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
        Item::Macro(item) => (&item.attrs, item.ident.as_ref()),
        Item::Static(item) => (&item.attrs, Some(&item.ident)),
        Item::Struct(item) => (&item.attrs, Some(&item.ident)),
        Item::Trait(item) => (&item.attrs, Some(&item.ident)),
        Item::Type(item) => (&item.attrs, Some(&item.ident)),
        Item::Union(item) => (&item.attrs, Some(&item.ident)),
        Item::Impl(item) => (&item.attrs, None),
        Item::Mod(item) => (&item.attrs, None),
        Item::Use(item) => (&item.attrs, None),
        _ => (&[], None),
    }
}

fn is_test_only(attribute: &Attribute) -> bool {
    let condition = attribute.meta.require_list().map(|list| list.tokens.to_string());
    let condition = condition.unwrap_or_default().replace(' ', "");
    let needs_test = condition == "test" || condition.starts_with("all(test,");
    attribute.path().is_ident("test") || attribute.path().is_ident("cfg") && needs_test
}

fn explicit_path(attributes: &[Attribute]) -> Option<String> {
    let attribute = attributes.iter().find(|attribute| attribute.path().is_ident("path"))?;
    match &attribute.meta.require_name_value().ok()?.value {
        syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(path), .. }) => Some(path.value()),
        _ => None,
    }
}

/// Each path of a `use` line, with the name that it gets; a glob has none.
fn flatten(tree: &UseTree, mut path: Segments) -> Vec<(Segments, Option<String>)> {
    let (last, alias) = match tree {
        UseTree::Path(step) => {
            path.push(step.ident.to_string());
            return flatten(&step.tree, path);
        }
        UseTree::Group(group) => {
            return group.items.iter().flat_map(|tree| flatten(tree, path.clone())).collect();
        }
        UseTree::Glob(_) => return vec![(path, None)],
        UseTree::Name(name) => (&name.ident, None),
        UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
    };
    if last != "self" || path.is_empty() {
        path.push(last.to_string());
    }
    let name = alias.or_else(|| path.last().cloned());
    vec![(path, name)]
}

/// A macro's arguments have no known grammar, so every `a::b` among them counts as a path.
fn paths_in(tokens: TokenStream, paths: &mut Vec<Segments>) {
    let (mut path, mut colons) = (Vec::new(), 0);
    let end = TokenTree::Punct(proc_macro2::Punct::new(';', proc_macro2::Spacing::Alone));
    for token in tokens.into_iter().chain([end]) {
        if matches!(&token, TokenTree::Punct(mark) if mark.as_char() == ':') {
            colons += 1;
            continue;
        }
        if colons != 2 || !matches!(token, TokenTree::Ident(_)) {
            paths.extend(Some(std::mem::take(&mut path)).filter(|path| path.len() > 1));
        }
        colons = 0;
        match token {
            TokenTree::Ident(word) => path.push(word.to_string()),
            TokenTree::Group(group) => paths_in(group.stream(), paths),
            _ => {}
        }
    }
}

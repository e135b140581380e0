//! Sibling modules that import each other, directly or through further siblings.
//!
//! A module stands for all the modules inside it. A name counts for the module that defines it, so
//! a re-export at the crate's root hides nothing. A module and its parent may use each other.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::modules::{ModuleId, ModuleTree, ROOT};

/// A description of each group of such modules, with an import for every edge in it.
pub fn find(tree: &ModuleTree, root: &Path) -> Vec<String> {
    let mut edges = BTreeMap::new();
    for (user, module) in tree.modules.iter().enumerate() {
        let file = module.file.strip_prefix(root).unwrap_or(&module.file).display();
        for path in &module.mentions {
            for used in (Resolver { tree, open: Vec::new() }).modules_behind(user, path) {
                let mut pairs = tree.lineage(user).into_iter().zip(tree.lineage(used));
                if let Some(siblings) = pairs.find(|(a, b)| a != b) {
                    edges.entry(siblings).or_insert_with(|| format!("{file}: {}", path.join("::")));
                }
            }
        }
    }
    let name = |id: ModuleId| &*tree.modules[id].name;
    let describe = |group: Vec<ModuleId>| {
        let parents = tree.lineage(group[0]).into_iter().filter(|&id| id != group[0]);
        let mut text = format!(
            "{}::{{{}}} import each other",
            parents.map(name).collect::<Vec<_>>().join("::"),
            group.iter().copied().map(name).collect::<Vec<_>>().join(", ")
        );
        for (&(from, to), example) in &edges {
            if group.contains(&from) && group.contains(&to) {
                text += &format!("\n    {} -> {}  ({example})", name(from), name(to));
            }
        }
        text
    };
    cyclic_groups(&edges.keys().copied().collect()).into_iter().map(describe).collect()
}

/// The largest sets of modules in which each leads to every other.
fn cyclic_groups(edges: &BTreeSet<(ModuleId, ModuleId)>) -> BTreeSet<Vec<ModuleId>> {
    let (mut leads_to, users) =
        (edges.clone(), BTreeSet::from_iter(edges.iter().map(|edge| edge.0)));
    // Warshall's transitive closure.
    for &via in &users {
        let from = leads_to.iter().filter(|edge| edge.1 == via);
        let to = leads_to.iter().filter(|edge| edge.0 == via);
        let through: Vec<_> = from.flat_map(|a| to.clone().map(|b| (a.0, b.1))).collect();
        leads_to.extend(through);
    }
    let are_mutual = |a, b| leads_to.contains(&(a, b)) && leads_to.contains(&(b, a));
    let group = |&a| users.iter().copied().filter(|&b| are_mutual(a, b)).collect::<Vec<_>>();
    users.iter().map(group).filter(|group| !group.is_empty()).collect()
}

#[derive(Clone, Copy)]
enum Definition {
    Module(ModuleId),
    ItemIn(ModuleId),
}

struct Resolver<'a> {
    tree: &'a ModuleTree,
    /// The look-ups in progress, since imports and globs may lead back to them.
    open: Vec<(ModuleId, &'a str)>,
}

impl<'a> Resolver<'a> {
    /// The modules that `path` goes through, and the one that defines what it names.
    fn modules_behind(&mut self, from: ModuleId, path: &'a [String]) -> Vec<ModuleId> {
        let steps =
            (1..=path.len()).map_while(|end| self.resolve(from, &path[..end], end < path.len()));
        let module = |definition| match definition {
            // One word alone is more likely a variable than the module of that name.
            Definition::Module(_) if path.len() == 1 => None,
            Definition::Module(id) | Definition::ItemIn(id) => Some(id),
        };
        steps.filter_map(module).collect()
    }

    /// A module and a function may share a name. If the path `goes_on`, the module is meant.
    fn resolve(&mut self, from: ModuleId, path: &'a [String], goes_on: bool) -> Option<Definition> {
        let mut found = Definition::Module(from);
        for (at, segment) in path.iter().enumerate() {
            let Definition::Module(module) = found else { break };
            found = match segment.as_str() {
                "crate" => Definition::Module(ROOT),
                "self" => found,
                "super" => Definition::Module(self.tree.modules[module].parent?),
                name => self.look_up(module, name, goes_on || at + 1 < path.len())?,
            };
        }
        Some(found)
    }

    fn look_up(&mut self, id: ModuleId, name: &'a str, goes_on: bool) -> Option<Definition> {
        let module = &self.tree.modules[id];
        let child = module.children.get(name).copied().map(Definition::Module);
        if goes_on && child.is_some() || self.open.contains(&(id, name)) {
            return child;
        }
        if module.items.contains(name) {
            return Some(Definition::ItemIn(id));
        }
        self.open.push((id, name));
        let found = match module.imports.get(name) {
            Some(paths) => paths.iter().find_map(|path| self.resolve(id, path, goes_on)),
            None if child.is_some() => child,
            None => module.globs.iter().find_map(|path| match self.resolve(id, path, true)? {
                Definition::Module(source) => self.look_up(source, name, goes_on),
                Definition::ItemIn(_) => None,
            }),
        };
        self.open.pop();
        found
    }
}

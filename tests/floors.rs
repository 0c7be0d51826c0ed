//! The shape of the code. In `src/`, imports point downward and traits are small. There and in the other
//! crates, no files import each other in a circle.
//!
//! A file imports the files that define what it names. A `mod` line, a re-export, a comment and
//! `#[cfg(test)]` code name nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::{fs, mem};

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, TraitItem, TypeParamBound, UseTree, Visibility};

/// From the ground up.
const FLOORS: &[&str] = &[
    "on_drop",
    "sealed",
    "payload",
    "fingerprint",
    "names",
    "rank_set",
    "error",
    "platform",
    "memory",
    "ring",
    "spsc",
    "parts",
    "protocol",
    "link",
    "endpoint",
    "services",
    "trace",
    "hosted",
    "sim",
];
/// The top file of each crate that is searched for circles.
const CRATES: &[&str] = &[
    "src/lib.rs",
    "c/src/lib.rs",
    "conformance/src/lib.rs",
    "mpbrun/src/lib.rs",
    "mpbrun/src/bin/mpbinspect/main.rs",
    "rcce/src/lib.rs",
    "rcce/src/bin/rccerun/main.rs",
    "template/boot/src/lib.rs",
    "xtask/bench/src/main.rs",
    "xtask/build/src/lib.rs",
    "xtask/check/src/main.rs",
];
/// Each `path` of a module that has one for each machine is read in turn.
const MACHINES: usize = 4;
const MAX_METHODS: usize = 15;

/// The segments of a path.
type Name = Vec<String>;
type Imports = BTreeMap<String, BTreeSet<String>>;

#[derive(Default)]
struct Module {
    file: String,
    /// What each `use` binds, and to what. Under `cfg`, one name may be bound twice.
    bindings: Vec<(String, Name)>,
    /// The modules of which it re-exports everything.
    globs: Vec<Name>,
    /// The names of its items.
    items: BTreeSet<String>,
    /// Every path in its code, as written.
    paths: Vec<Name>,
}

#[derive(Default)]
struct Crate {
    modules: BTreeMap<Name, Module>,
    /// How many methods each trait declares, and its supertraits as written.
    traits: BTreeMap<Name, (usize, Vec<Name>)>,
    /// The module that is being read.
    here: Name,
    machine: usize,
}

fn join(path: &[String], last: &impl ToString) -> Name {
    [path, &[last.to_string()]].concat()
}

fn name_of(path: &syn::Path) -> Name {
    path.segments.iter().map(|segment| segment.ident.to_string()).collect()
}

fn is_test(attributes: &[Attribute]) -> bool {
    let is_test = |it: &Attribute| it.parse_args::<syn::Ident>().is_ok_and(|it| it == "test");
    attributes.iter().any(|it| it.path().is_ident("cfg") && is_test(it))
}

/// The file that a `path` attribute names, also inside a `cfg_attr`.
fn path_in(attribute: &Attribute) -> Option<String> {
    let text = match &attribute.meta {
        syn::Meta::List(list) => list.tokens.to_string(),
        syn::Meta::NameValue(syn::MetaNameValue {
            path,
            value: syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(file), .. }),
            ..
        }) => {
            return path.is_ident("path").then(|| file.value());
        }
        _ => return None,
    };
    Some(text.split_once("path = \"")?.1.split_once('"')?.0.into())
}

impl Crate {
    fn read(top: &str, machine: usize) -> Self {
        let mut tree = Crate { machine, ..Crate::default() };
        tree.read_file(top.into());
        tree
    }

    fn module(&mut self) -> &mut Module {
        self.modules.entry(self.here.clone()).or_default()
    }

    fn read_file(&mut self, file: String) {
        let syntax = syn::parse_file(&fs::read_to_string(&file).unwrap()).unwrap();
        self.module().file = file;
        self.visit_file(&syntax);
    }

    fn read_use(&mut self, prefix: &[String], tree: &UseTree, is_import: bool) {
        let (last, alias) = match tree {
            UseTree::Path(it) => {
                return self.read_use(&join(prefix, &it.ident), &it.tree, is_import);
            }
            UseTree::Group(it) => {
                return it.items.iter().for_each(|it| self.read_use(prefix, it, is_import));
            }
            UseTree::Glob(_) if is_import => return self.module().paths.push(join(prefix, &"*")),
            UseTree::Glob(_) => return self.module().globs.push(prefix.to_vec()),
            UseTree::Name(it) => (&it.ident, None),
            UseTree::Rename(it) => (&it.ident, Some(it.rename.to_string())),
        };
        let path = if last == "self" { prefix.to_vec() } else { join(prefix, last) };
        self.module().paths.extend(is_import.then(|| path.clone()));
        self.module().bindings.push((alias.unwrap_or(path[path.len() - 1].clone()), path));
    }

    /// Finds the paths in a macro, which `syn` leaves as tokens.
    fn read_tokens(&mut self, tokens: TokenStream) {
        let mut colons = 0;
        for token in tokens {
            let is_colon = matches!(&token, TokenTree::Punct(it) if it.as_char() == ':');
            let paths = &mut self.module().paths;
            match (token, mem::replace(&mut colons, 0)) {
                (_, before) if is_colon => colons = before + 1,
                (TokenTree::Ident(it), 2) => paths.last_mut().unwrap().push(it.to_string()),
                (TokenTree::Ident(it), _) => paths.push(vec![it.to_string()]),
                (TokenTree::Group(it), _) => self.read_tokens(it.stream()),
                _ => {}
            }
        }
    }

    /// The items that `path` means in `module`, each by the module that defines it and its name.
    /// What is not bound or declared as a module counts as defined there.
    fn resolve(&self, module: &[String], path: &[String]) -> Vec<Name> {
        let Some((first, rest)) = path.split_first() else { return vec![] };
        let child = join(module, first);
        match first.as_str() {
            "crate" => self.resolve(&[], rest),
            "self" => self.resolve(module, rest),
            "super" => self.resolve(&module[..module.len() - 1], rest),
            _ if !rest.is_empty() && self.modules.contains_key(&child) => {
                self.resolve(&child, rest)
            }
            _ => {
                let is_meant = |(name, to): &&(String, Name)| {
                    name == first && (to[0] != *first || self.modules.contains_key(&child))
                };
                let mut bound = self.modules[module].bindings.iter().filter(is_meant).peekable();
                if bound.peek().is_none() && !self.modules.contains_key(&child) {
                    let globs = self.modules[module]
                        .globs
                        .iter()
                        .map(|it| [module, it].concat())
                        .filter(|it| self.modules.contains_key(it))
                        .map(|it| join(&it, first));
                    let is_defined = |it: &Name| {
                        self.modules[&it[..it.len() - 1]].items.contains(&it[it.len() - 1])
                    };
                    let found = Vec::from_iter(globs.filter(is_defined));
                    return if found.is_empty() { vec![child] } else { found };
                }
                bound.flat_map(|(_, to)| self.resolve(module, &[to, rest].concat())).collect()
            }
        }
    }

    fn imports(&self) -> Imports {
        let mut imports = Imports::new();
        for (name, module) in &self.modules {
            let items = module.paths.iter().flat_map(|path| self.resolve(name, path));
            let files = items.map(|item| self.modules[&item[..item.len() - 1]].file.clone());
            let others = files.filter(|file| *file != module.file);
            imports.entry(module.file.clone()).or_default().extend(others);
        }
        let count: usize = imports.values().map(BTreeSet::len).sum();
        assert!(
            count >= imports.len(),
            "only {count} imports were found among {:?}",
            imports.keys()
        );
        imports
    }

    /// The methods of `name` and of all that it inherits from in this crate, by trait.
    fn methods(&self, name: &Name) -> BTreeMap<Name, usize> {
        let Some((own, bounds)) = self.traits.get(name) else { return BTreeMap::new() };
        let parents = bounds.iter().flat_map(|it| self.resolve(&name[..name.len() - 1], it));
        parents.flat_map(|it| self.methods(&it)).chain([(name.clone(), *own)]).collect()
    }
}

/// Visits items of these kinds unless they are `#[cfg(test)]`.
macro_rules! unless_test {
    ($($visit:ident: $kind:ident),*) => {$(
        fn $visit(&mut self, item: &syn::$kind) {
            if !is_test(&item.attrs) {
                visit::$visit(self, item);
            }
        }
    )*};
}

impl Visit<'_> for Crate {
    unless_test!(visit_item_fn: ItemFn, visit_item_impl: ItemImpl, visit_impl_item_fn: ImplItemFn);
    unless_test!(visit_item_struct: ItemStruct, visit_item_const: ItemConst);

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        if is_test(&item.attrs) {
            return;
        }
        let outer = self.module().file.clone();
        self.here.push(item.ident.to_string());
        let folder = Path::new(&outer).parent().unwrap().to_owned();
        let paths = Vec::from_iter(item.attrs.iter().filter_map(path_in));
        if item.content.is_some() {
            self.module().file = outer;
            visit::visit_item_mod(self, item);
        } else {
            let usual = [format!("{}.rs", item.ident), format!("{}/mod.rs", item.ident)];
            let names = paths.get(self.machine % paths.len().max(1)).into_iter().chain(&usual);
            let file = names.map(|name| folder.join(name)).find(|file| file.exists()).unwrap();
            self.read_file(file.to_str().unwrap().into());
        }
        self.here.pop();
    }

    fn visit_item(&mut self, item: &syn::Item) {
        use syn::Item::{Const, Enum, Fn, Static, Struct, Trait, Type};
        let name = match item {
            Const(it) => Some(&it.ident),
            Enum(it) => Some(&it.ident),
            Fn(it) => Some(&it.sig.ident),
            Static(it) => Some(&it.ident),
            Struct(it) => Some(&it.ident),
            Trait(it) => Some(&it.ident),
            Type(it) => Some(&it.ident),
            _ => None,
        };
        self.module().items.extend(name.map(ToString::to_string));
        visit::visit_item(self, item);
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        if !is_test(&item.attrs) {
            self.read_use(&[], &item.tree, matches!(item.vis, Visibility::Inherited));
        }
    }

    fn visit_item_trait(&mut self, item: &syn::ItemTrait) {
        let own = item.items.iter().filter(|it| matches!(it, TraitItem::Fn(_))).count();
        let bounds = item.supertraits.iter().filter_map(|bound| match bound {
            TypeParamBound::Trait(it) => Some(name_of(&it.path)),
            _ => None,
        });
        self.traits.insert(join(&self.here, &item.ident), (own, bounds.collect()));
        visit::visit_item_trait(self, item);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.module().paths.push(name_of(path));
        visit::visit_path(self, path);
    }

    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        self.read_tokens(tokens.clone());
    }
}

/// Searches depth first from `file`, and notes each way back to a file on `trail`.
fn find_circles(file: &str, unseen: &mut Imports, trail: &[String], circles: &mut Vec<String>) {
    let longer = join(trail, &file);
    if let Some(start) = trail.iter().position(|it| it == file) {
        circles.push(longer[start..].join(" -> "));
    }
    for next in unseen.remove(file).unwrap_or_default() {
        find_circles(&next, unseen, &longer, circles);
    }
}

#[test]
fn imports_point_only_downward() {
    let height = |file: &str| {
        let floor = file.split(['/', '.']).nth(1).unwrap();
        FLOORS.iter().position(|it| *it == floor).unwrap_or_else(|| panic!("{file} is on no floor"))
    };
    for (file, imported) in Crate::read(CRATES[0], 0).imports() {
        for other in imported {
            assert!(height(&other) <= height(&file), "{file} uses {other}");
        }
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let mut circles = Vec::new();
    for top in CRATES {
        for machine in 0..if top.contains("boot") { MACHINES } else { 1 } {
            let mut unseen = Crate::read(top, machine).imports();
            while let Some(file) = unseen.keys().next().cloned() {
                find_circles(&file, &mut unseen, &[], &mut circles);
            }
        }
    }
    assert!(circles.is_empty(), "\n{}", circles.join("\n"));
}

/// A trait that declares no method only gives a name to its bounds.
#[test]
fn no_trait_has_more_than_15_methods() {
    let tree = Crate::read(CRATES[0], 0);
    assert!(tree.traits.len() > 20, "only {} traits were found", tree.traits.len());
    let declaring = tree.traits.iter().filter(|(_, (own, _))| *own > 0);
    let counts = declaring.map(|(it, _)| (it.join("::"), tree.methods(it).values().sum::<usize>()));
    let large: Vec<_> = counts.filter(|(_, count)| *count > MAX_METHODS).collect();
    assert!(large.is_empty(), "{large:?}");
}

//! Writes out the paths that a body's `use` items shorten, since a kernel's callees and types are
//! looked up outside the body. The items stay, for the traits and the globs that they import.

use syn::visit_mut::{self, VisitMut};
use syn::{Block, Ident, Item, ItemFn, Pat, Path, Stmt, UseTree};

use crate::diagnostic::{Result, refuse};
use crate::front::names::is_capitalized;
use crate::front::types::primitive_name;

pub fn expand(item: &mut ItemFn) -> Result<()> {
    let mut expander = Expander { imports: Vec::new(), result: Ok(()) };
    expander.visit_block_mut(&mut item.block);
    expander.result
}

struct Expander {
    /// Each imported name in scope and its whole path, innermost last.
    imports: Vec<(Ident, Path)>,
    result: Result<()>,
}

impl Expander {
    fn import(&mut self, tree: &UseTree, mut path: Path) -> Result<()> {
        let (own, name) = match tree {
            UseTree::Group(group) => {
                return group.items.iter().try_for_each(|it| self.import(it, path.clone()));
            }
            UseTree::Path(step) => {
                path.segments.push(step.ident.clone().into());
                return self.import(&step.tree, path);
            }
            // These hold only values, whose names rustc resolves.
            UseTree::Glob(_)
                if path
                    .segments
                    .last()
                    .is_some_and(|it| is_capitalized(&it.ident) || it.ident == "consts") =>
            {
                return Ok(());
            }
            UseTree::Glob(_) => {
                return refuse(
                    tree,
                    "a kernel cannot see what this imports; name the items, or move the `use` out of the function",
                );
            }
            UseTree::Name(it) => (&it.ident, None),
            UseTree::Rename(it) => (&it.ident, Some(it.rename.clone())),
        };
        path.segments.extend((own != "self").then(|| syn::PathSegment::from(own.clone())));
        self.visit_path_mut(&mut path);
        let Some(name) = name.or_else(|| path.segments.last().map(|last| last.ident.clone()))
        else {
            return Ok(());
        };
        let is_standard = ["std", "core"].iter().any(|it| path.segments[0].ident == it);
        // `use std::f32` imports a module, and leaves the name of the type alone.
        if !(primitive_name(&name).is_some()
            && is_standard
            && path.segments.len() == 2
            && path.segments[1].ident == name)
        {
            self.imports.push((name, path));
        }
        Ok(())
    }

    fn path_of(&self, name: &Ident) -> Option<&Path> {
        self.imports.iter().rev().find(|(own, _)| own == name).map(|(_, path)| path)
    }

    fn declare(&mut self, name: &Ident) {
        if self.path_of(name).is_some() && self.result.is_ok() {
            self.result =
                refuse(name, "a `use` in this kernel imports the same name; rename one of them");
        }
    }
}

impl VisitMut for Expander {
    fn visit_block_mut(&mut self, block: &mut Block) {
        let outer = self.imports.len();
        for stmt in &block.stmts {
            if let (Stmt::Item(Item::Use(item)), Ok(())) = (stmt, &self.result) {
                let root = Path { leading_colon: item.leading_colon, segments: Default::default() };
                self.result = self.import(&item.tree, root);
            }
        }
        visit_mut::visit_block_mut(self, block);
        self.imports.truncate(outer);
    }

    fn visit_path_mut(&mut self, path: &mut Path) {
        visit_mut::visit_path_mut(self, path);
        let Some(first) = path.segments.first().filter(|_| path.leading_colon.is_none()) else {
            return;
        };
        let Some(mut whole) = self.path_of(&first.ident).cloned() else { return };
        whole
            .segments
            .iter_mut()
            .for_each(|it| it.ident.set_span(it.ident.span().located_at(first.ident.span())));
        if let Some(last) = whole.segments.last_mut() {
            last.arguments = first.arguments.clone();
        }
        whole.segments.extend(path.segments.iter().skip(1).cloned());
        *path = whole;
    }

    fn visit_pat_mut(&mut self, pattern: &mut Pat) {
        match pattern {
            Pat::Ident(syn::PatIdent { ident, .. })
                if is_capitalized(ident) && self.path_of(ident).is_some() =>
            {
                *pattern = Pat::Path(syn::parse_quote!(#ident));
            }
            Pat::Ident(binding) => self.declare(&binding.ident),
            _ => {}
        }
        visit_mut::visit_pat_mut(self, pattern);
    }

    fn visit_item_mut(&mut self, item: &mut Item) {
        match item {
            Item::Const(syn::ItemConst { ident, .. })
            | Item::Static(syn::ItemStatic { ident, .. })
            | Item::Fn(ItemFn { sig: syn::Signature { ident, .. }, .. }) => self.declare(ident),
            _ => return,
        }
        visit_mut::visit_item_mut(self, item);
    }

    // A `qself` counts the segments of its trait's path, and an attribute's path is not an item's.
    fn visit_expr_path_mut(&mut self, expr: &mut syn::ExprPath) {
        match &mut expr.qself {
            Some(qualified) => self.visit_qself_mut(qualified),
            None => self.visit_path_mut(&mut expr.path),
        }
    }

    fn visit_attribute_mut(&mut self, _: &mut syn::Attribute) {}
}

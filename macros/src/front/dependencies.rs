//! Finds the `#[kernel]` items that an item must depend on, before anything is known of them.
//!
//! A path that could as well be unmarked is left out. Lowering requests it if it comes to need it.

use syn::visit::{self, Visit};
use syn::{Expr, Ident, Item, Path};

use super::inlining::is_inlined;
use super::library::standard_function;
use super::names::{bare, enum_of, is_capitalized, is_standard_type, may_be_kernel_item, owner};
use super::names::{same_len, same_path, spelled, strip_generics};
use super::types::{const_param_type, ungrouped};
use crate::ir::Prim;

/// The paths of the types and functions that some syntax names, each once, in a fixed order.
#[derive(Default)]
pub struct Dependencies {
    pub paths: Vec<Path>,
    /// The primitive and standard types that the syntax names.
    pub built_in: Vec<Path>,
    /// The item's generic parameter.
    pub float: Option<Ident>,
    /// See `Names::lengths`.
    pub lengths: Vec<(Expr, Prim)>,
    place: Place,
    /// The locals and nested items that are in scope.
    declared: Vec<Ident>,
}

/// Where a type is written, which decides what becomes of its lengths.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Place {
    /// In a type's declaration, where each length needs a value.
    #[default]
    Declaration,
    Signature,
    Body,
    /// In a turbofish, where a lone name may be a const's.
    Turbofish,
}

impl Dependencies {
    pub fn of(item: &Item, with_body: bool) -> Self {
        let mut deps = Self::default();
        match item {
            Item::Fn(function) => {
                let generics = &function.sig.generics;
                deps.float = generics.type_params().next().map(|param| param.ident.clone());
                for param in generics.const_params() {
                    let name = &param.ident;
                    deps.lengths
                        .extend(const_param_type(param).map(|ty| (syn::parse_quote!(#name), ty)));
                }
                deps.within(Place::Signature, |deps| deps.visit_signature(&function.sig));
                // Only an inlined function's parameters can be called.
                deps.declared.retain(|_| is_inlined(&function.sig));
                if with_body {
                    deps.within(Place::Body, |deps| deps.visit_block(&function.block));
                }
            }
            Item::Struct(structure) => deps.visit_fields(&structure.fields),
            Item::Enum(it) => {
                it.variants.iter().for_each(|variant| deps.visit_fields(&variant.fields))
            }
            Item::Type(alias) => deps.visit_type(&alias.ty),
            Item::Const(syn::ItemConst { ty, expr, .. })
            | Item::Static(syn::ItemStatic { ty, expr, .. }) => {
                deps.within(Place::Signature, |deps| deps.visit_type(ty));
                if spelled(ty) == "usize" {
                    deps.add_consts(expr);
                }
            }
            _ => {}
        }
        deps
    }

    pub fn add(&mut self, path: &Path) {
        if path.get_ident().is_some_and(|name| self.float.as_ref() == Some(name)) {
            return;
        }
        // In a body, a bare `Ordering` can be probed. Elsewhere it must be a `#[kernel]` type.
        let may_be_standard = is_standard_type(path, "cmp", "Ordering")
            && (self.place == Place::Body || path.segments.len() > 1);
        let is_built_in =
            path.segments.last().is_some_and(|last| Prim::named(&last.ident.to_string()).is_some());
        let list = if may_be_kernel_item(path) && !may_be_standard && self.place != Place::Turbofish
        {
            &mut self.paths
        } else if is_built_in
            || (may_be_standard && path.segments.len() > 1)
            || is_standard_type(path, "option", "Option")
        {
            &mut self.built_in
        } else {
            return;
        };
        if !list.iter().any(|seen| same_path(seen, path)) {
            list.push(strip_generics(path));
        }
    }

    /// Adds the consts in an expression that `Names::evaluate` is to work out.
    fn add_consts(&mut self, expr: &Expr) {
        match bare(expr) {
            Expr::Path(path) => self.add(&path.path),
            Expr::Cast(cast) => self.add_consts(&cast.expr),
            Expr::Binary(binary) => {
                [&binary.left, &binary.right].into_iter().for_each(|it| self.add_consts(it))
            }
            _ => {}
        }
    }

    fn within(&mut self, place: Place, visit: impl FnOnce(&mut Self)) {
        let outer = std::mem::replace(&mut self.place, place);
        visit(self);
        self.place = outer;
    }

    fn scoped(&mut self, visit: impl FnOnce(&mut Self)) {
        let outer = self.declared.len();
        visit(self);
        self.declared.truncate(outer);
    }
}

impl Visit<'_> for Dependencies {
    fn visit_type_path(&mut self, ty: &syn::TypePath) {
        let is_option = is_standard_type(&ty.path, "option", "Option");
        if ty.qself.is_none()
            && (is_option || ty.path.segments.iter().all(|it| it.arguments.is_none()))
        {
            self.add(&ty.path);
        }
        if is_option {
            visit::visit_type_path(self, ty);
        }
    }

    fn visit_type_array(&mut self, array: &syn::TypeArray) {
        self.visit_type(&array.elem);
        let is_new = !matches!(ungrouped(&array.len), Expr::Lit(_))
            && !self.lengths.iter().any(|(seen, _)| same_len(seen, &array.len));
        match self.place {
            Place::Declaration => self.add_consts(&array.len),
            Place::Signature if is_new => {
                self.lengths.push((bare(&array.len).clone(), Prim::Usize))
            }
            _ => {}
        }
    }

    fn visit_expr_repeat(&mut self, array: &syn::ExprRepeat) {
        self.visit_expr(&array.expr);
    }

    fn visit_expr_call(&mut self, call: &syn::ExprCall) {
        if let Expr::Path(syn::ExprPath { qself: None, path, .. }) = ungrouped(&call.func)
            && standard_function(path).is_none()
            && path.segments.last().is_some_and(|last| !is_capitalized(&last.ident))
            && may_be_kernel_item(path)
            && !path.get_ident().is_some_and(|name| self.declared.contains(name))
        {
            self.add(path);
        }
        visit::visit_expr_call(self, call);
    }

    fn visit_expr_path(&mut self, expr: &syn::ExprPath) {
        if let Some(owner) = enum_of(&expr.path) {
            self.add(&owner);
        }
        expr.qself.iter().for_each(|qualified| self.visit_qself(qualified));
        self.within(Place::Turbofish, |deps| deps.visit_path(&expr.path));
    }

    fn visit_expr_method_call(&mut self, call: &syn::ExprMethodCall) {
        [&*call.receiver].into_iter().chain(&call.args).for_each(|expr| self.visit_expr(expr));
        if let Some(list) = &call.turbofish {
            self.within(Place::Turbofish, |deps| {
                deps.visit_angle_bracketed_generic_arguments(list)
            });
        }
    }

    fn visit_expr_struct(&mut self, literal: &syn::ExprStruct) {
        self.add(&owner(&literal.path).unwrap_or_else(|| literal.path.clone()));
        visit::visit_expr_struct(self, literal);
    }

    fn visit_pat_ident(&mut self, binding: &syn::PatIdent) {
        self.declared.push(binding.ident.clone());
        visit::visit_pat_ident(self, binding);
    }

    // A `let`'s names are not in scope in its own value, as in `let relu = relu(x)`.
    fn visit_local(&mut self, local: &syn::Local) {
        local.init.iter().for_each(|init| self.visit_local_init(init));
        self.visit_pat(&local.pat);
    }

    fn visit_block(&mut self, block: &syn::Block) {
        self.scoped(|deps| {
            deps.declared.extend(block.stmts.iter().filter_map(|stmt| match stmt {
                syn::Stmt::Item(Item::Fn(function)) => Some(function.sig.ident.clone()),
                _ => None,
            }));
            visit::visit_block(deps, block);
        });
    }

    fn visit_expr_closure(&mut self, closure: &syn::ExprClosure) {
        self.scoped(|deps| visit::visit_expr_closure(deps, closure));
    }

    // rustc evaluates a `const` in the body, so it may name anything.
    fn visit_item(&mut self, item: &Item) {
        if let Item::Fn(function) = item {
            self.scoped(|deps| visit::visit_item_fn(deps, function));
        }
    }

    fn visit_generics(&mut self, _: &syn::Generics) {}

    fn visit_precise_capture(&mut self, _: &syn::PreciseCapture) {}
}

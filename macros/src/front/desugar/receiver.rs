//! Turns a member of an `impl` into a free item, with no `self` and no `Self`.

use syn::visit_mut::{self, VisitMut};
use syn::{FnArg, Ident, ImplItem, Item, ItemFn, ItemImpl, Path, ReceiverKind, Type, parse_quote};

use crate::front::types::referent;
use crate::ir::Receiver;

/// Makes the receiver an ordinary parameter, and says how it was taken.
pub fn free_function(function: &mut ItemFn, block: &ItemImpl) -> Option<Receiver> {
    let signature = &mut function.sig;
    block.generics.lifetimes().for_each(|it| {
        signature.generics.params.insert(0, syn::GenericParam::Lifetime(it.clone()))
    });
    // Without `self`, elision may not find the result's lifetime. No copy's borrows are checked.
    if let syn::ReturnType::Type(_, result) = &mut signature.output {
        **result = with_static_lifetimes(result);
    }
    let input = signature.inputs.first_mut()?;
    let FnArg::Receiver(receiver) = input else { return None };
    let ty: Type = match &receiver.kind {
        ReceiverKind::Reference(_, lifetime, mutability) => {
            parse_quote!(&#lifetime #mutability Self)
        }
        ReceiverKind::Typed(_, ty) => (**ty).clone(),
        _ => parse_quote!(Self),
    };
    let takes = match (&ty, referent(&ty).1) {
        (_, true) => Receiver::Exclusive,
        (Type::Reference(_), _) => Receiver::Shared,
        _ => Receiver::Value,
    };
    let (mutability, name) = (receiver.mutability, self_name(receiver.self_token.span));
    *input = parse_quote!(#mutability #name: #ty);
    Some(takes)
}

fn self_name(span: proc_macro2::Span) -> Ident {
    Ident::new("__self", span)
}

pub fn without_self_type(item: &mut Item, block: &ItemImpl) {
    SelfRemover(block).visit_item_mut(item);
}

pub fn with_static_lifetimes(ty: &Type) -> Type {
    struct Static;

    impl VisitMut for Static {
        fn visit_type_reference_mut(&mut self, reference: &mut syn::TypeReference) {
            reference.lifetime = Some(parse_quote!('static));
            visit_mut::visit_type_reference_mut(self, reference);
        }
    }

    let mut ty = ty.clone();
    Static.visit_type_mut(&mut ty);
    ty
}

struct SelfRemover<'a>(&'a ItemImpl);

impl VisitMut for SelfRemover<'_> {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        if let Type::Path(syn::TypePath { qself: None, path, .. }) = ty {
            let own = self.0.items.iter().find_map(|item| {
                match (item, Vec::from_iter(&path.segments).as_slice()) {
                    (ImplItem::Type(it), [owner, name])
                        if owner.ident == "Self" && name.ident == it.ident =>
                    {
                        Some(&it.ty)
                    }
                    _ => None,
                }
            });
            // `type Output = Self` has its own `Self` replaced next.
            if let Some(own) = own {
                *ty = own.clone();
            }
        }
        match ty {
            Type::Path(named) if named.path.is_ident("Self") => *ty = (*self.0.self_ty).clone(),
            _ => visit_mut::visit_type_mut(self, ty),
        }
    }

    fn visit_path_mut(&mut self, path: &mut Path) {
        visit_mut::visit_path_mut(self, path);
        let Some(first) = path.segments.first().map(|first| first.ident.clone()) else { return };
        if path.is_ident("self") {
            *path = self_name(first.span()).into();
        } else if let (true, Type::Path(owner)) = (first == "Self", &*self.0.self_ty) {
            let mut whole = owner.path.clone();
            whole
                .segments
                .iter_mut()
                .for_each(|it| it.ident.set_span(it.ident.span().located_at(first.span())));
            whole.segments.extend(path.segments.iter().skip(1).cloned());
            *path = whole;
        }
    }

    fn visit_visibility_mut(&mut self, _: &mut syn::Visibility) {}
}

//! Expands a `#[kernel] impl`. Each member becomes a free item, which has no launchers, and is
//! published under a key that a caller can work out from the type.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::{Ident, ImplItem, Item, ItemFn, ItemImpl, Meta, parse_quote};

use super::job::{Member, Stage};
use super::{Grad, Job, confirm, function, start, value};
use crate::chain::{Interface, MemberKey};
use crate::diagnostic::{Diagnostic, Result, refuse};
use crate::front::names::Names;
use crate::front::overload::operator_trait;
use crate::front::types::{self, referent, typed_params};
use crate::front::{check, desugar};
use crate::ir::Type;
use crate::runtime;

/// Removes any `#[kernel]` from each member, and returns its options, which override the `impl`'s.
pub fn take_options(block: &mut ItemImpl) -> Vec<Option<TokenStream>> {
    let is_ours =
        |it: &mut syn::Attribute| it.path().segments.last().is_some_and(|it| it.ident == "kernel");
    let options = block.items.iter_mut().map(|item| {
        let ImplItem::Fn(function) = item else { return None };
        let attribute = function.attrs.extract_if(.., is_ours).last()?;
        Some(if let Meta::List(list) = attribute.meta { list.tokens } else { TokenStream::new() })
    });
    options.collect()
}

pub fn begin(
    block: &ItemImpl,
    grad: &Grad,
    own_options: Vec<Option<TokenStream>>,
) -> Result<TokenStream> {
    check::implementation(block)?;
    if let Grad::Custom(slope) | Grad::Backward(slope) = grad {
        return refuse(slope, "a derivative by hand is for one function; put this option on it");
    }
    // A default is a constant, which rustc evaluates.
    if trait_name(block).is_some_and(|name| name == "Default") {
        return Ok(TokenStream::new());
    }
    let members = block.items.iter().zip(own_options).map(|(item, options)| {
        let grad = options.map_or(Ok(grad.clone()), syn::parse2).map_err(Diagnostic::from);
        grad.and_then(|grad| begin_member(block, item, grad))
            .unwrap_or_else(Diagnostic::into_compile_error)
    });
    Ok(members.collect())
}

fn begin_member(block: &ItemImpl, item: &ImplItem, grad: Grad) -> Result<TokenStream> {
    let header = ItemImpl { attrs: Vec::new(), items: Vec::new(), ..block.clone() };
    let (attributes, jobs) = match item {
        ImplItem::Fn(syn::ImplItemFn { attrs, sig, block: body, .. }) => {
            let (attrs, vis, sig, body) =
                (attrs.clone(), parse_quote!(pub), sig.clone(), body.clone());
            let mut free = ItemFn {
                attrs,
                vis,
                sig,
                block: body.into(),
                ..parse_quote!(
                    fn free() {}
                )
            };
            let member = Member { receiver: desugar::free_function(&mut free, block), header };
            (free.attrs.clone(), begin_function(free, grad, member, block)?)
        }
        ImplItem::Const(syn::ImplItemConst { attrs, ident, ty, .. }) => {
            let mut item = parse_quote!(const #ident: #ty = (););
            desugar::without_self_type(&mut item, block);
            let job = Job::new(item, Grad::None, Some(Member { header, receiver: None }));
            // A const that kernels cannot use, such as a name, may be here for the host.
            if value::interface(&job.item, &Names::assumed(job.dependencies())).is_err() {
                return Ok(TokenStream::new());
            }
            (attrs.clone(), start(job)?)
        }
        ImplItem::Type(_) => return Ok(TokenStream::new()),
        _ => {
            return refuse(
                item,
                "`#[kernel]` cannot see what this expands to; move it to another `impl`",
            );
        }
    };
    let conditions = attributes.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    Ok(quote! {
        #(#conditions)*
        #[allow(non_local_definitions, dead_code, unreachable_pub)]
        const _: () = { pub struct __Member; #jobs };
    })
}

fn begin_function(
    mut free: ItemFn,
    grad: Grad,
    member: Member,
    block: &ItemImpl,
) -> Result<TokenStream> {
    let macros = desugar::function(&mut free);
    let mut item = Item::Fn(free);
    desugar::without_self_type(&mut item, block);
    let job = Job::new(item, grad, Some(member));
    macros.and_then(|macros| function::start_jobs(&job, &macros)).or_else(|diagnostic| {
        let (error, refused) = (diagnostic.into_compile_error(), start(job.at(Stage::Refuse))?);
        Ok(quote!(#error #refused))
    })
}

fn trait_name(block: &ItemImpl) -> Option<&Ident> {
    Some(&block.trait_.as_ref()?.0.segments.last()?.ident)
}

/// A trait that a type may implement for several arguments, whose members are found by the types.
struct StandardTrait<'a> {
    name: &'a Ident,
    argument: Option<&'a syn::Type>,
}

impl<'a> StandardTrait<'a> {
    fn of(block: &'a ItemImpl, item: &'a Item) -> Option<Self> {
        let (name, Item::Fn(ItemFn { sig, .. })) = (trait_name(block)?, item) else { return None };
        let position = match operator_trait(&sig.ident.to_string()) {
            Some(own) if *name == own => 1,
            _ if name == "From" => 0,
            _ => return None,
        };
        Some(Self { name, argument: typed_params(sig).nth(position).map(|param| &*param.ty) })
    }

    fn path(&self) -> TokenStream {
        let module = format_ident!("{}", if self.name == "From" { "convert" } else { "ops" });
        let (name, argument) = (self.name, self.argument.map(desugar::with_static_lifetimes));
        quote!(::core::#module::#name<#argument>)
    }
}

fn key(block: &ItemImpl, item: &Item, name: &Ident, names: &Names) -> Result<MemberKey> {
    let ty = |written: &syn::Type| types::value_type(referent(written).0, names);
    let (owner, span) = (ty(&block.self_ty)?, name.span());
    Ok(match StandardTrait::of(block, item) {
        Some(StandardTrait { name, argument }) => MemberKey::of_trait(
            &owner,
            &name.to_string(),
            argument.map(ty).transpose()?.as_ref(),
            span,
        ),
        None if matches!(owner, Type::Adt(_) | Type::Prim(_)) => {
            MemberKey::named(&owner, &name.unraw().to_string(), span)
        }
        None => return refuse(&block.self_ty, NO_OWNER),
    })
}

const NO_OWNER: &str = "a kernel finds methods only on a number or a `#[kernel]` type; write this as \
    a free `#[kernel]` function";

pub fn publish(job: &Job, Member { header, .. }: &Member, names: &Names) -> TokenStream {
    let (Item::Fn(ItemFn { sig: syn::Signature { ident: name, .. }, .. })
    | Item::Const(syn::ItemConst { ident: name, .. })) = &job.item
    else {
        return TokenStream::new();
    };
    let key = match key(header, &job.item, name, names) {
        Ok(key) => key,
        Err(_) if names.any_refused() || job.stage == Stage::Refuse => return TokenStream::new(),
        Err(diagnostic) => return diagnostic.into_compile_error(),
    };
    let Item::Fn(item) = &job.item else {
        return key.publish(&value::interface(&job.item, names).unwrap_or(Interface::Refused));
    };
    let Some(signature) =
        function::published_signature(job, item, names).filter(|_| job.stage == Stage::Publish)
    else {
        return key.publish(&Interface::Refused);
    };
    let (runtime, id, owner) =
        (runtime(), key.id(), desugar::with_static_lifetimes(&header.self_ty));
    let standard = StandardTrait::of(header, &job.item);
    let argument = standard.as_ref().and_then(|it| it.argument).map(desugar::with_static_lifetimes);
    let argument = argument.map_or(quote!(()), ToTokens::into_token_stream);
    // With the standard trait's own path, an `impl` of a namesake fails to build.
    let own_trait =
        standard.map(|it| it.path()).or(header.trait_.as_ref().map(|it| it.0.to_token_stream()));
    let own_trait = own_trait.into_iter();
    let identity =
        confirm::kernel_identity(job, item, quote!(<#owner #(as #own_trait)*>::#name), &signature);
    let lengths = function::published_lengths(job, item, names);
    let interface = key.publish(&Interface::Function(signature));
    quote! {
        #interface #identity #lengths
        impl #runtime::Member<__Member, #owner, #argument> for #runtime::Key<#id> {
            type Kernel = __Member;
            type Owner = #owner;
            type Argument = #argument;
        }
    }
}

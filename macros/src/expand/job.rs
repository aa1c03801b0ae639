//! One stage of an item's expansion, as the state that a `chain` carries.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::parse::{Parse, ParseStream};
use syn::spanned::Spanned;
use syn::visit::Visit;
use syn::{Ident, Item, ItemImpl, Path, braced};

use super::Grad;
use crate::chain::{self, Interface, Request};
use crate::diagnostic::{Result, refuse};
use crate::front::dependencies::Dependencies;
use crate::front::fragments;
use crate::front::names::Names;
use crate::ir::Receiver;
use crate::runtime;

/// Each link of a chain adds one level of macro expansion, of which rustc allows 128.
const MAX_LINKS: usize = 100;

/// What a chain ends in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// Tells other items the item's interface.
    Publish,
    /// Compiles a function's body.
    Define,
    /// Tells a member's callers that it has reported an error.
    Refuse,
}

const STAGES: [Stage; 3] = [Stage::Publish, Stage::Define, Stage::Refuse];

#[derive(Clone)]
pub struct Job {
    pub stage: Stage,
    /// The item, after `desugar`.
    pub item: Item,
    pub grad: Grad,
    pub member: Option<Member>,
    /// Tells the item from all others.
    pub id: u64,
    /// The paths that lowering has asked for, beyond the item's dependencies.
    pub requested: Vec<Path>,
    /// The number of chains that it took to get those.
    requests: usize,
}

/// What an item that was taken out of an `impl` keeps of it.
#[derive(Clone)]
pub struct Member {
    /// The `impl`, without its items.
    pub header: ItemImpl,
    pub receiver: Option<Receiver>,
}

impl Job {
    pub fn new(item: Item, grad: Grad, member: Option<Member>) -> Self {
        let id = chain::unique_id(item.span());
        Self { stage: Stage::Publish, id, item, grad, member, requested: Vec::new(), requests: 0 }
    }

    pub fn at(&self, stage: Stage) -> Self {
        Self { stage, ..self.clone() }
    }

    /// The hidden type that implements the runtime's `Kernel` for a function.
    pub fn kernel_type(&self) -> Ident {
        match &self.item {
            Item::Fn(function) if self.member.is_none() => function.sig.ident.clone(),
            _ => quote::format_ident!("__Member"),
        }
    }

    pub fn dependencies(&self) -> Dependencies {
        let mut deps = match self.stage {
            Stage::Refuse => Dependencies::default(),
            stage => Dependencies::of(&self.item, stage == Stage::Define),
        };
        match (self.stage, &self.grad, &self.member) {
            (Stage::Define, Grad::Custom(slope), _) => deps.add(slope),
            (Stage::Publish | Stage::Refuse, _, Some(member)) => {
                deps.visit_type(&member.header.self_ty)
            }
            _ => {}
        }
        deps
    }

    pub fn names(&self, interfaces: Vec<Interface>) -> Names {
        Names::new(self.dependencies(), &self.requested, interfaces)
    }

    /// The chain that gathers the item's dependencies, if it has any.
    pub fn chain(&self) -> Result<Option<TokenStream>> {
        let paths = self.dependencies().paths;
        check_links(paths.len(), paths.get(MAX_LINKS))?;
        Ok(paths.split_first().map(|(first, rest)| self.gather(first, rest, &[])))
    }

    /// The chain that adds to the interfaces `gathered` so far.
    pub fn request(&self, request: &Request, gathered: &[Interface]) -> Result<TokenStream> {
        let requested = [self.requested.clone(), request.paths()].concat();
        let job = Self { requested, requests: self.requests + 1, ..self.clone() };
        check_links(gathered.len() + request.paths().len() + job.requests, job.requested.last())?;
        Ok(request.gather(|first, rest| {
            let stubs =
                matches!(request, Request::Member(_)).then(|| job.stubs_unless_found(first));
            let chain = job.gather(first, rest, gathered);
            quote!(#stubs #chain)
        }))
    }

    /// Impls that are inert if a member's macro exists. If not, they have an error for a type, and
    /// so stand in for the definition that the kernel will never get.
    fn stubs_unless_found(&self, member: &Path) -> TokenStream {
        let (runtime, name) = (runtime(), self.kernel_type());
        let marker = chain::gather(member, &[], quote!(#runtime::first), quote!(0));
        quote! {
            pub struct __Found<T>(T);
            type __Marker = <__Found<[(); #marker]> as #runtime::Identity>::Is;
            unsafe impl #runtime::Kernel<__Marker> for #name {
                const DEF: &'static #runtime::Def = &#runtime::Def::REFUSED;
            }
            impl #runtime::Undefined<__Marker> for #name {}
        }
    }

    fn gather(&self, first: &Path, rest: &[Path], gathered: &[Interface]) -> TokenStream {
        let runtime = runtime();
        chain::gather(first, rest, quote!(#runtime::resume), quote!(#self #(#gathered)*))
    }
}

fn check_links(links: usize, last: Option<&Path>) -> Result<()> {
    if links <= MAX_LINKS {
        return Ok(());
    }
    let limit =
        format!("a kernel names at most {MAX_LINKS} other items, and a method counts twice");
    refuse(last, format!("{limit}; split it"))
}

impl ToTokens for Job {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let Self { stage, item, grad, member, id, requested, requests } = self;
        let stage = *stage as usize;
        let member = member.as_ref().map(|Member { header, receiver }| {
            let receiver = chain::encode_receiver(*receiver);
            quote!(#header #receiver)
        });
        tokens
            .extend(quote!(#stage { #item } { #grad } { #member } #id [#(#requested),*] #requests));
    }
}

impl Parse for Job {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let stage = STAGES[chain::number(input)? % STAGES.len()];
        let (item, grad, member);
        braced!(item in input);
        braced!(grad in input);
        braced!(member in input);
        let mut member = chain::parse_all(&member, |it| {
            Ok(Member { header: it.parse()?, receiver: chain::decode_receiver(it)? })
        })?;
        Ok(Self {
            stage,
            item: fragments::parse(item.parse()?)?,
            grad: grad.parse()?,
            member: member.pop(),
            id: input.parse::<syn::LitInt>()?.base10_parse()?,
            requested: chain::paths(input)?,
            requests: chain::number(input)?,
        })
    }
}

//! Expands a `#[kernel]` function, stage by stage. A refused one gets stubs, so it gives one error.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::{Ident, Item, ItemFn, parse_quote};

use super::{Grad, Job, Stage, backward, confirm, definition, exports, generics, launchers, start};
use crate::autodiff::{Backward, Outcome};
use crate::chain::{self, Interface};
use crate::diagnostic::{CANNOT_INFER, Diagnostic, Result, refuse};
use crate::front::inlining::is_inlined;
use crate::front::names::Names;
use crate::front::{self, check, desugar, types};
use crate::ir::{Form, Function, KernelInstance, Origin, Prim, Signature, Type, cursor};
use crate::rows::RowKernel;
use crate::{autodiff, runtime};

pub fn begin(mut function: ItemFn, grad: Grad) -> Result<TokenStream> {
    if let Some(receiver) = function.sig.receiver() {
        return refuse(receiver, "for a method, put `#[kernel]` on its `impl`");
    }
    let (visibility, name) = (function.vis.clone(), function.sig.ident.clone());
    let accepted = desugar::function(&mut function).and_then(|macros| {
        let job = Job::new(Item::Fn(function), grad, None);
        let (jobs, uses) = (start_jobs(&job, &macros)?, job.at(Stage::Define).dependencies().paths);
        if let Some(own) = uses.iter().find(|path| path.is_ident(&name)) {
            return refuse(
                own,
                "a kernel cannot call itself, since a GPU has no call stack; use a loop",
            );
        }
        let launcher_type = launcher_type(&visibility, &name, &uses);
        Ok(quote!(#launcher_type #jobs))
    });
    Ok(accepted.unwrap_or_else(|diagnostic| {
        // rustc reports nothing on uses of a type that has an error in it, `f::launch` included.
        let error = diagnostic.into_compile_error();
        let publish = chain::publish(&visibility, &name, &Interface::Refused);
        quote!(#[allow(non_camel_case_types, dead_code)] #visibility type #name = [(); #error]; #publish)
    }))
}

/// Starts both stages of a function, which has named these standard `macros`.
pub fn start_jobs(job: &Job, macros: &[Ident]) -> Result<TokenStream> {
    if let Item::Fn(function) = &job.item {
        check::function(function)?;
        signature(job, function, &Names::assumed(job.dependencies()))?;
        if let (Grad::Custom(slope), true) = (&job.grad, is_inlined(&function.sig)) {
            return refuse(slope, autodiff::NOT_FOR_CUSTOM);
        }
        if let (Grad::Backward(kernel), Some(_)) = (&job.grad, &job.member) {
            return refuse(
                kernel,
                "a method is never launched, and so has no `backward`; use a free function",
            );
        }
    }
    let [publish, define] = [Stage::Publish, Stage::Define].map(|stage| start(job.at(stage)));
    Ok([publish?, define?, confirm::standard_macros(macros)].into_iter().collect())
}

/// The type that shares the function's name, and has its launchers. It is `pub` in a module of its
/// own, so that a function that is inlined elsewhere can call this one even if it is private.
///
/// If an item in `uses` lacks `#[kernel]`, the chain stops and the kernel is never defined. The
/// same chain then makes this type's parameter an error, and rustc is silent on every use of it.
fn launcher_type(visibility: &syn::Visibility, name: &Ident, uses: &[syn::Path]) -> TokenStream {
    let (runtime, module) = (runtime(), format_ident!("__kernwise_{}", name.unraw()));
    let zero = uses
        .split_first()
        .map(|(first, rest)| chain::gather(first, rest, quote!(#runtime::first), quote!(0)));
    let marked = zero.map(|zero| quote!(<[(); #zero]>));
    quote! {
        #[allow(non_camel_case_types, non_snake_case, dead_code, unreachable_pub, unnameable_types)]
        mod #module { pub struct #name<__Marked = [(); 0]>(__Marked); }
        #[doc(hidden)]
        #[allow(non_camel_case_types, dead_code)]
        #visibility type #name = #module::#name #marked;
    }
}

fn signature(job: &Job, function: &ItemFn, names: &Names) -> Result<Signature> {
    let (has_grad, receiver) =
        (job.grad.is_wanted(), job.member.as_ref().and_then(|it| it.receiver));
    let is_detached = matches!(job.grad, Grad::Detached);
    if is_inlined(&function.sig) {
        let (generics, inlined) =
            (types::generics(&function.sig), Some(Origin { id: job.id, krate: None }));
        return Ok(Signature {
            generics,
            has_grad,
            is_detached,
            receiver,
            inlined,
            params: Vec::new(),
            result: Type::UNIT,
        });
    }
    Ok(Signature { has_grad, is_detached, receiver, ..types::signature(&function.sig, names)? })
}

/// The signature with which a function that takes slices is launched, if it can be.
fn row_signature(job: &Job, function: &ItemFn, names: &Names) -> Option<Signature> {
    let signature = types::signature(&function.sig, names).ok().filter(Signature::has_slices)?;
    (job.member.is_none() && !names.any_refused())
        .then_some(Signature { has_grad: job.grad.is_wanted(), ..signature })
}

/// The signature, unless it has an error, which `define` reports.
pub fn published_signature(job: &Job, function: &ItemFn, names: &Names) -> Option<Signature> {
    signature(job, function, names).ok().filter(|_| !names.any_refused())
}

/// The consts that the signature has as lengths, for callers, which may have no path to them.
pub fn published_lengths(job: &Job, function: &ItemFn, names: &Names) -> Option<TokenStream> {
    let lengths = names.lengths().iter().skip(function.sig.generics.const_params().count());
    let (name, usize) = (job.kernel_type(), Prim::Usize);
    let lengths = Vec::from_iter(lengths.map(|(length, _)| length));
    (!lengths.is_empty()).then(|| {
        quote! {
            #[allow(dead_code, unreachable_pub)]
            impl #name {
                #[doc(hidden)]
                pub const __LENGTHS: &[#usize] = &[#(#lengths),*];
            }
        }
    })
}

pub fn publish(job: &Job, function: &ItemFn, names: &Names) -> TokenStream {
    let (name, signature) = (&function.sig.ident, published_signature(job, function, names));
    let launched = match is_inlined(&function.sig) {
        true => row_signature(job, function, names).map(Some),
        false => Some(signature.clone()),
    };
    let launchers = launched.map(|signature| {
        let backward =
            signature.as_ref().map(|it| backward::from_signature(function, it, &job.grad));
        [launchers::expand(function, signature.as_ref()), backward.unwrap_or_default()]
    });
    let launchers = launchers.into_iter().flatten();
    let identity = signature
        .as_ref()
        .map(|it| confirm::kernel_identity(job, function, name.to_token_stream(), it));
    let lengths = published_lengths(job, function, names);
    let publish = chain::publish(
        &function.vis,
        name,
        &signature.map_or(Interface::Refused, Interface::Function),
    );
    quote!(#publish #identity #lengths #(#launchers)*)
}

/// Compiles the function, or asks for interfaces beyond those `gathered`.
pub fn define(job: &Job, function: &ItemFn, names: &Names, gathered: &[Interface]) -> TokenStream {
    if names.any_refused() {
        return stubs(job, function, names);
    }
    let defined =
        compile(job, function, names, Some(gathered)).or_else(|diagnostic| match diagnostic {
            Diagnostic::Needs(request) => job.request(&request, gathered),
            other => Err(other),
        });
    defined.unwrap_or_else(|diagnostic| {
        [stubs(job, function, names), report(function, diagnostic)].into_iter().collect()
    })
}

/// The float of each instance of a function, and its names there.
fn instances(function: &ItemFn, names: &Names) -> Vec<(Option<Prim>, Names)> {
    match generics::float(&function.sig) {
        Some(_) => [Prim::F32, Prim::F64].map(|it| (Some(it), names.with_float(it))).into(),
        None => vec![(None, names.clone())],
    }
}

/// Compiles the function for each float type. A stub has no `gathered` interfaces, and no checks.
fn compile(
    job: &Job,
    function: &ItemFn,
    names: &Names,
    gathered: Option<&[Interface]>,
) -> Result<TokenStream> {
    let (mut own, mut launched, mut has_backward) =
        (TokenStream::new(), TokenStream::new(), Ok(()));
    for (float, names) in instances(function, names) {
        // The assumptions refer to this copy's nodes.
        let item = function.clone();
        let (primal, assumptions) = front::lower(&item, signature(job, &item, &names)?, &names)?;
        let forms = match (&primal.signature.inlined, row_signature(job, &item, &names)) {
            (None, _) => Some(element_forms(
                job,
                &item,
                cursor::advance_last(primal.clone()),
                float,
                &names,
            )?),
            (_, Some(signature)) => {
                Some(row_forms(job, &item, &front::lower(&item, signature, &names)?.0, float)?)
            }
            (_, None) => None,
        };
        if let Some((tokens, outcome)) = forms {
            launched.extend(tokens);
            has_backward = has_backward.and(outcome);
        }
        let is_inlined = primal.signature.inlined.is_some();
        own.extend(is_inlined.then(|| exports::constants(&item, &primal, float)));
        // A generic kernel is confirmed once, as `f64`, where a literal left to its default shows.
        if gathered.is_some() && float != Some(Prim::F32) {
            own.extend(is_inlined.then(|| exports::callees(job, &primal)));
            own.extend(confirm::function(item, &job.grad, &names, &primal, assumptions));
        }
    }
    if is_inlined(&function.sig) {
        own = gathered
            .map_or_else(|| exports::refused(job), |it| exports::publish(job, function, it, own));
    }
    let signature = types::signature(&function.sig, names)
        .ok()
        .filter(|_| !launched.is_empty() && job.member.is_none());
    let backward = signature.map(|it| backward::from_body(function, &it, &job.grad, has_backward));
    Ok(quote!(#own #launched #backward))
}

/// Defines a kernel over one element, and then its derivatives.
fn element_forms(
    job: &Job,
    item: &ItemFn,
    primal: Function,
    float: Option<Prim>,
    names: &Names,
) -> Result<(TokenStream, Outcome<()>)> {
    let expand = |form, function: &_| {
        definition::of_element(job, item, function, KernelInstance { form, float })
    };
    let mut tokens = expand(Form::Plain, &primal)?;
    let tangent = match &job.grad {
        Grad::Auto => autodiff::tangent(&primal)?,
        Grad::Custom(slope) => autodiff::custom(&primal, float, slope, names)?,
        _ => return Ok((tokens, Ok(()))),
    };
    tokens.extend(expand(Form::Tangent, &tangent)?);
    let adjoint = autodiff::adjoint(&primal, float, matches!(job.grad, Grad::Custom(_)))?;
    tokens.extend(expand(Form::Adjoint, &adjoint)?);
    if let Some(params) = Backward::of(&primal.signature).filter(|_| job.member.is_none()) {
        match autodiff::backward(&primal, float, &params)? {
            Ok(backward) => tokens.extend(expand(Form::Backward, &backward)?),
            Err(reason) => return Ok((tokens, Err(reason))),
        }
    }
    Ok((tokens, Ok(())))
}

/// Defines a kernel over a row, and its backward form. Its callers differentiate it themselves.
fn row_forms(
    job: &Job,
    item: &ItemFn,
    lowered: &Function,
    float: Option<Prim>,
) -> Result<(TokenStream, Outcome<()>)> {
    let expand =
        |form, scheduled| definition::of_row(job, item, &scheduled, KernelInstance { form, float });
    let kernel = RowKernel::new(lowered)?;
    let mut tokens = expand(Form::Plain, kernel.schedule()?)?;
    if let Some(params) = Backward::of(&lowered.signature).filter(|_| job.grad.is_wanted()) {
        match autodiff::backward_rows(&kernel, &params)? {
            Ok(backward) => tokens.extend(expand(Form::Backward, backward)?),
            Err(reason) => return Ok((tokens, Err(reason))),
        }
    }
    Ok((tokens, Ok(())))
}

/// The forms of a kernel that was refused, with an empty body, so that its callers still compile.
fn stubs(job: &Job, function: &ItemFn, names: &Names) -> TokenStream {
    let (mut job, mut hollow) =
        (job.clone(), ItemFn { block: parse_quote!({ loop {} }), ..function.clone() });
    for input in &mut hollow.sig.inputs {
        if let syn::FnArg::Typed(param) = input {
            *param.pat = parse_quote!(_);
        }
    }
    if job.grad.is_wanted() {
        job.grad = Grad::Auto;
    }
    compile(&job, &hollow, names, None).unwrap_or_else(|_| match is_inlined(&function.sig) {
        true => exports::refused(&job),
        false => {
            let instances = instances(function, names).into_iter();
            let plain = instances.map(|(float, _)| KernelInstance { form: Form::Plain, float });
            plain.map(|instance| definition::refused(&job, function, instance)).collect()
        }
    })
}

fn report(function: &ItemFn, diagnostic: Diagnostic) -> TokenStream {
    // A closure, as below, cannot have the `impl` types of an inlined function.
    let (&Diagnostic::IllTyped(span), false) = (&diagnostic, is_inlined(&function.sig)) else {
        return diagnostic.into_compile_error();
    };
    // rustc shows identical errors once, and does not evaluate a const that calls a faulty `const
    // fn`. So with a copy of the function in that, this panics only if rustc found nothing wrong.
    let syn::Signature { inputs, output, generics, .. } = &function.sig;
    let (clause, body) = (&generics.where_clause, &function.block);
    let instance = generics::any_instance(&types::generics(&function.sig));
    let panic = quote_spanned!(span=> ::core::panic!(#CANNOT_INFER));
    quote! {
        #[allow(warnings)]
        const _: () = {
            const fn __checked #generics () #clause { let _ = |#inputs| #output #body; }
            __checked #instance();
            #panic
        };
    }
}

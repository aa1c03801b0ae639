//! Emits a kernel's `Kernel` impl: its `Def`, which is const data for the GPUs, and the CPU's loop.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::{Ident, ItemFn};

use super::{Job, generics, rows, tile};
use crate::back::shader::{self, Shader};
use crate::back::{Cuda, Target, Wgsl, namer, rust};
use crate::diagnostic::Result;
use crate::ir::access::{Access, Usage};
use crate::ir::{
    ConstantOrigin, Form, Function, KernelInstance, Len, LocalId, Prim, Stmt, StmtKind, Type,
};
use crate::rows::{Scheduled, spmd};
use crate::{runtime, valid};

/// The parts of a `Def` in which kernels over an element and over a row differ.
struct Parts<'a> {
    /// The function that the CPU runs.
    function: &'a Function,
    shaders: [Shader; 2],
    accesses: Vec<Access>,
    rows: Option<TokenStream>,
}

pub fn of_element(
    job: &Job,
    item: &ItemFn,
    function: &Function,
    instance: KernelInstance,
) -> Result<TokenStream> {
    let shaders = shaders(
        function,
        |target| shader::print(function, target),
        |wgsl| valid::check(function, wgsl),
    )?;
    let accesses = function.params().map(|(id, param)| match param.writable {
        true => Usage::of_local(&function.body, id).access(),
        false => Access::Read,
    });
    expand(
        job,
        item,
        Parts { function, shaders, accesses: accesses.collect(), rows: None },
        instance,
    )
}

pub fn of_row(
    job: &Job,
    item: &ItemFn,
    scheduled: &Scheduled,
    instance: KernelInstance,
) -> Result<TokenStream> {
    let (function, program) = (&scheduled.function, spmd(&scheduled.function)?);
    let shaders = shaders(
        function,
        |target| shader::print_rows(&program, target),
        |wgsl| valid::check_rows(&program, wgsl),
    )?;
    let (accesses, rows) =
        (scheduled.params.iter().map(|it| it.access).collect(), rows::def(scheduled, &program)?);
    expand(job, item, Parts { function, shaders, accesses, rows: Some(rows) }, instance)
}

/// The WGSL, which has passed `check`, and the CUDA C.
fn shaders(
    function: &Function,
    print: impl Fn(&dyn Target) -> Result<Shader>,
    check: impl FnOnce(&Shader) -> Result<()>,
) -> Result<[Shader; 2]> {
    let wgsl = match function.wide_type() {
        Some(ty) => Shader {
            text: format!("// $self$ uses {}, which WGSL lacks.\n", ty.name()),
            ..Shader::default()
        },
        None => print(&Wgsl).and_then(|wgsl| check(&wgsl).map(|()| wgsl))?,
    };
    Ok([wgsl, print(&Cuda)?])
}

fn expand(job: &Job, item: &ItemFn, parts: Parts, instance: KernelInstance) -> Result<TokenStream> {
    let function = parts.function;
    let (runtime, name) = (runtime(), job.kernel_type());
    let (consts, marker) =
        (generics::const_params(&item.sig), generics::own_marker(instance, &item.sig));
    let mut items = def(parts);
    // Only other kernels run a member, a tangent form or an adjoint form.
    if job.member.is_none() && matches!(instance.form, Form::Plain | Form::Backward) {
        items.extend(tile::loops(item, function, instance));
        let locals = function.locals.iter().filter(|_| function.signature.has_slices());
        let mut types = function.signature.types().chain(locals.map(|local| function.ty(local.ty)));
        items.extend(types.any(Type::has_const_len).then(|| {
            quote! {
                fn def() -> &'static #runtime::Def {
                    #runtime::with_lengths(<Self as #runtime::Kernel<#marker>>::DEF)
                }
            }
        }));
    }
    let kernel = implement(job, item, instance, items);
    let (cpu_name, header, body) =
        (rust::cpu_name(instance), rust::header(function), rust::body(function)?);
    let alias = generics::float_alias(&item.sig, instance.float);
    // Evaluating the definition has rustc report a cycle of calls during `cargo check`.
    let evaluation =
        (instance.form == Form::Plain && !function.callees.is_empty() && consts.is_empty())
            .then(|| quote!(const _: &#runtime::Def = <#name as #runtime::Kernel<#marker>>::DEF;));
    Ok(quote! {
        #[allow(unused, unreachable_pub, non_snake_case, unconditional_recursion, unconditional_panic, clippy::all, clippy::pedantic)]
        const _: () = {
            use #runtime::{Float as _, Undefined as _};
            #alias
            #kernel

            impl #name {
                #[doc(hidden)]
                #[inline(always)]
                pub fn #cpu_name<#consts> #header {
                    #body
                }
            }
        };
        #evaluation
    })
}

/// The definition of a kernel whose signature was refused. It is never run, as the build has failed.
pub fn refused(job: &Job, item: &ItemFn, instance: KernelInstance) -> TokenStream {
    let runtime = runtime();
    implement(
        job,
        item,
        instance,
        quote!(const DEF: &'static #runtime::Def = &#runtime::Def::REFUSED;),
    )
}

/// The `unsafe` holds because the printers clamp every index. It has this macro's span, so a
/// caller's `forbid(unsafe_code)` does not see it.
fn implement(
    job: &Job,
    item: &ItemFn,
    instance: KernelInstance,
    items: TokenStream,
) -> TokenStream {
    let (runtime, name) = (runtime(), job.kernel_type());
    let (consts, marker) =
        (generics::const_params(&item.sig), generics::own_marker(instance, &item.sig));
    quote! {
        #[diagnostic::do_not_recommend]
        unsafe impl<#consts> #runtime::Kernel<#marker> for #name { #items }
    }
}

fn is_identity(function: &Function) -> bool {
    let ([param], [Stmt { kind: StmtKind::Return(Some(result)), .. }]) =
        (&function.signature.params[..], &function.body[..])
    else {
        return false;
    };
    !param.writable
        && param.ty.as_prim().is_some_and(|it| !it.is_narrow())
        && result.as_local() == Some(LocalId(0))
}

fn def(Parts { function, shaders, accesses, rows }: Parts) -> TokenStream {
    let (runtime, wide) = (runtime(), function.wide_type());
    let name = function.name.unraw().to_string();
    let (symbol, wide) = (namer::sanitize(&name), wide.map_or("", Prim::name));
    let params = function.params().zip(accesses).map(|((id, param), access)| {
        let (name, layout) = (&function.locals[id.0].name, layout(&param.ty));
        quote!(#runtime::ParamDef { name: #name, access: #access, layout: #layout })
    });
    let result = layout(&function.signature.result);
    let [wgsl, cuda] = shaders.map(|Shader { support, text, .. }| {
        quote!(#runtime::Source { support: &[#(#support),*], text: #text })
    });
    let callees = function.callees.iter().map(|callee| {
        let consts =
            callee.signature.consts().zip(callee.consts.iter().map(|it| function.spell_len(*it)));
        let (path, marker) = (&callee.path, generics::marker(callee.instance, consts));
        quote!(<#path as #runtime::Kernel<#marker>>::DEF)
    });
    let words = Ident::new("__words", Span::mixed_site());
    let constants = function.constants.iter().map(|constant| {
        // Naming the inferred type has rustc confirm it.
        let ty = match constant.origin {
            ConstantOrigin::Imported => quote!(_),
            _ => partial_type(function.ty(constant.ty)),
        };
        let value = &constant.rust;
        let encode =
            if constant.is_table { quote!(table_words::<#ty>) } else { quote!(words_of::<#ty>) };
        quote!(#words.push(#runtime::#encode(#value));)
    });
    // A check that may name a const parameter runs for each instance, when that is built.
    let item = function.signature.consts().next().is_none().then(|| quote!(const _: () =));
    let checks = function.constants.iter().flat_map(|constant| &constant.checks);
    let rows = rows.map_or(quote!(None), |rows| quote!(Some(&#rows)));
    let is_identity = is_identity(function);
    let def = quote! {
        #runtime::Def {
            name: #name,
            symbol: #symbol,
            params: &[#(#params),*],
            result: #result,
            wide_type: #wide,
            wgsl: #wgsl,
            cuda: #cuda,
            callees: &[#(#callees),*],
            constants: |#words| { #(#constants)* },
            rows: ::core::option::Option::#rows,
            is_identity: #is_identity,
        }
    };
    quote!(const DEF: &'static #runtime::Def = { #(#item #checks;)* &#def };)
}

/// `ty`, with `_` for the structs, enums and lengths whose paths are not known.
pub fn partial_type(ty: &Type) -> TokenStream {
    let parts = ty.parts().into_iter().map(partial_type);
    match ty {
        Type::Prim(prim) => quote!(#prim),
        Type::Tuple(_) => quote!((#(#parts,)*)),
        Type::Array(_, Len::Known(len)) => quote!([#(#parts)*; #len]),
        Type::Array(..) => quote!([#(#parts)*; _]),
        Type::Option(_) => quote!(::core::option::Option<#(#parts)*>),
        Type::Adt(_) | Type::Float => quote!(_),
    }
}

impl ToTokens for Access {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let (runtime, name) = (runtime(), format_ident!("{}", format!("{self:?}")));
        tokens.extend(quote!(#runtime::Access::#name));
    }
}

pub fn layout(ty: &Type) -> TokenStream {
    let runtime = runtime();
    if let Type::Prim(prim) = ty {
        let name = format_ident!("{}", prim.name().to_uppercase());
        return quote!(#runtime::TypeLayout::#name);
    }
    let (wgsl, cuda, mut leaves) = (Wgsl.type_name(ty), Cuda.type_name(ty), Vec::new());
    add_leaves(ty, String::new(), &mut leaves);
    let leaves = leaves
        .iter()
        .map(|(path, kind)| quote!(#runtime::Leaf { path: #path, prim: #runtime::Prim::#kind }));
    quote!(#runtime::TypeLayout { wgsl: #wgsl, cuda: #cuda, leaves: &[#(#leaves),*], narrow: ::core::option::Option::None })
}

fn add_leaves(ty: &Type, path: String, leaves: &mut Vec<(String, Ident)>) {
    match (ty.scalar(), ty) {
        (Some(prim), _) => {
            leaves.push((path, format_ident!("{}", format!("{:?}", prim.widened()))))
        }
        // The runtime repeats these for each item.
        (None, Type::Array(item, len @ Len::Const(_))) => {
            add_leaves(item, format!("{path}.items[{}]", namer::len(*len)), leaves);
        }
        (None, _) => {
            for (index, field) in ty.fields().iter().enumerate() {
                add_leaves(&field.ty, format!("{path}.{}", namer::field(ty, index)), leaves);
            }
        }
    }
}

//! From Rust syntax to the IR, in one pass that infers types as it goes.
//!
//! Nodes refer to their types and operations by index, so both are filled in at the end, when
//! inference is done. rustc checks the function itself; this only has to agree with it on the
//! programs that it accepts. Where that rests on a guess, the guess is an [`assumption`].
//!
//! Closures, iterators and views of slices leave no trace in the IR: see [`value`]. The standard library's
//! methods on them are written in the kernel language, in [`library`].

mod assign;
pub mod assumption;
mod binding;
mod builder;
mod call;
mod callee;
pub mod check;
mod closure;
mod compound;
mod constant;
mod control;
pub mod dependencies;
pub mod desugar;
mod equality;
mod expr;
mod fold;
pub mod fragments;
mod hoist;
pub mod hygiene;
mod infer;
pub mod inlining;
mod intrinsic;
mod iterator;
mod length;
pub mod library;
mod loops;
mod matching;
mod method;
pub mod names;
pub mod nesting;
mod operator;
pub mod overload;
mod panic;
mod pattern;
pub mod placeholder;
mod resolve;
pub mod scope;
mod size;
mod slice;
pub mod types;
mod value;
mod variant;

use std::rc::Rc;

use syn::ItemFn;
use syn::spanned::Spanned;

use self::assumption::Assumptions;
use self::builder::Builder;
use self::closure::{Closure, Code};
use self::infer::Inference;
use self::inlining::Namespace;
use self::loops::JumpTarget;
use self::names::Names;
use self::resolve::Pending;
use self::scope::{Items, Scopes};
use self::value::Value;
use crate::diagnostic::{Diagnostic, Result};
use crate::ir::{self, Function, Label, LocalKind, Prim, TypeId, ops};

/// Who wrote the code that is being lowered.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    User,
    /// The op table or the [`library`]. Their code may call internal rows and intrinsics, and
    /// names nothing of the user's.
    Kernwise,
}

/// The function whose body is being lowered: the kernel, or one that is inlined in it.
#[derive(Clone, Copy)]
struct Frame {
    source: Source,
    /// The block that a `return` leaves, in an inlined function.
    exit: Option<Label>,
}

struct Lowerer<'a> {
    /// The kernel's names, and those of the code that is being lowered.
    own_names: &'a Names,
    names: &'a Names,
    namespaces: Vec<Namespace<'a>>,
    signature: ir::Signature,
    /// The type of the kernel's result. Its parameters are the first locals.
    result: TypeId,
    types: Inference,
    scopes: Scopes,
    frame: Frame,
    /// In a row kernel, the block that a panic leaves.
    on_panic: Option<Label>,
    code: Builder,
    /// The loops and labelled blocks that are open, innermost last.
    targets: Vec<JumpTarget>,
    /// The number of inner blocks so far, which also numbers the labels.
    blocks: usize,
    /// The number of expressions so far, counting each copy.
    expressions: usize,
    /// How many expressions and inlined calls are open.
    depth: usize,
    copied_code: Vec<Rc<Code>>,
    pending: Pending,
    assumptions: Assumptions,
}

/// Lowers a kernel. The assumptions refer to `item`'s nodes by address, so it must not move.
pub fn lower(
    item: &ItemFn,
    signature: ir::Signature,
    names: &Names,
) -> Result<(Function, Assumptions)> {
    let mut lowerer = Lowerer::new(signature, names, Source::User);
    match lowerer.body(item).and_then(|()| lowerer.finish(item)) {
        Ok(function) => Ok((function, lowerer.assumptions)),
        Err(error @ (Diagnostic::IllTyped(_) | Diagnostic::Untyped(_))) => {
            lowerer.request_const_types(|_| true)?;
            Err(error)
        }
        Err(error) => Err(error),
    }
}

/// Lowers a row of the op table from its definition.
pub fn lower_definition(row: ops::Instance, definition: &str) -> Result<Function> {
    lower_row(row, definition, false)
}

/// Lowers a row's partial derivative to a function of its operands and result, with one `return`.
pub fn lower_slope(row: ops::Instance, slope: &str) -> Result<Function> {
    lower_row(row, &format!("let slope = {{ {slope} }}; slope"), true)
}

fn lower_row(row: ops::Instance, body: &str, takes_result: bool) -> Result<Function> {
    let result = Vec::from_iter(row.results().into_iter().map(Prim::name)).join(", ");
    let params = ["a", "b", "c"].into_iter().zip(row.operands());
    let params = params.map(|(name, ty)| format!("{name}: {}", ty.name()));
    let params = Vec::from_iter(params.chain(takes_result.then(|| format!("r: ({result})"))));
    let body = row.specialize(body, Prim::name);
    let source = format!("fn row({}) -> ({result}) {{ {body} }}", params.join(", "));
    let (item, names): (ItemFn, _) = (syn::parse_str(&source)?, Names::default());
    let mut lowerer = Lowerer::new(types::signature(&item.sig, &names)?, &names, Source::Kernwise);
    lowerer.body(&item)?;
    lowerer.resolve(&item.sig.ident)
}

impl<'a> Lowerer<'a> {
    fn new(signature: ir::Signature, names: &'a Names, source: Source) -> Self {
        let mut types = Inference::default();
        Lowerer {
            own_names: names,
            names,
            namespaces: vec![Namespace { function: None, float: None, consts: Vec::new() }],
            signature,
            result: types.unknown(infer::Bound::Any),
            types,
            scopes: Scopes::of_namespace(0),
            frame: Frame { source, exit: None },
            on_panic: None,
            code: Builder::default(),
            targets: Vec::new(),
            blocks: 0,
            expressions: 0,
            depth: 0,
            copied_code: Vec::new(),
            pending: Pending::default(),
            assumptions: Assumptions::default(),
        }
    }

    /// Lowers the body. [`Self::resolve`] then fills in what depends on the inferred types.
    fn body(&mut self, item: &ItemFn) -> Result<()> {
        if self.signature.inlined.is_some() {
            return self.body_on_placeholders(item);
        }
        self.params(&item.sig)?;
        if self.signature.has_slices() {
            return self.row_body(&item.block);
        }
        let value = self.block(&item.block)?;
        if matches!(value, Value::Unit) && self.signature.result.is_unit() {
            return Ok(());
        }
        self.emit_return(value, item.block.brace_token.span.close())
    }

    /// Lowers a function that its callers inline, as if one had called it.
    fn body_on_placeholders(&mut self, item: &ItemFn) -> Result<()> {
        self.signature_lengths();
        let args = types::typed_params(&item.sig).map(|param| self.placeholder(&param.ty));
        let (args, code) = (args.collect::<Result<_>>()?, self.nested_function(item));
        let function = Closure::function(code, self.scopes.clone(), Source::User);
        let result = self.inline(&function, args, item.sig.ident.span())?;
        let syn::ReturnType::Type(_, ty) = &item.sig.output else { return Ok(()) };
        self.observe(result, ty)
    }

    fn finish(&mut self, item: &ItemFn) -> Result<Function> {
        // rustc types a generic body once: a literal that must be `f32` for `F = f32` is so for `f64`.
        if self.signature.has_float()
            && self.signature.inlined.is_none()
            && self.converts_a_literal()
        {
            let names = self.names.with_float(Prim::F32);
            let mut narrow =
                Lowerer::new(types::signature(&item.sig, &names)?, &names, Source::User);
            narrow.body(item)?;
            self.apply_narrowing(&narrow.narrow_conversions()?)?;
        }
        self.resolve(&item.sig.ident)
    }

    fn params(&mut self, written: &syn::Signature) -> Result<()> {
        let (lengths, signature) = (self.signature_lengths(), self.signature.clone());
        self.result = self.types.instantiate(&signature.result, None, &lengths);
        let mut declared = Vec::new();
        for (param, ir::ParamType { ty, writable, .. }) in
            types::typed_params(written).zip(&signature.params)
        {
            let kind = if *writable { LocalKind::Pointer } else { LocalKind::Immutable };
            let name = match &*param.pat {
                syn::Pat::Ident(binding) => binding::local_name(&binding.ident),
                _ => "_".into(),
            };
            let local = self.code.local(name, self.types.instantiate(ty, None, &lengths), kind);
            declared.push((&param.pat, self.code.read(local, param.pat.span()), *writable));
        }
        self.scopes.enter(Items::default());
        for (at, (pattern, param, writable)) in declared.into_iter().enumerate() {
            match &**pattern {
                _ if signature.params[at].is_slice => {
                    let slice = self.slice_param(at, writable, param.span);
                    self.bind(pattern, slice.into())?
                }
                _ if writable => self.bind(pattern, Value::Borrowed(param))?,
                syn::Pat::Ident(syn::PatIdent {
                    ident, mutability: None, subpat: None, ..
                }) => {
                    self.scopes.bind(ident, Value::Expr(param));
                }
                _ => self.bind(pattern, Value::Expr(param))?,
            }
        }
        Ok(())
    }

    fn is_users(&self) -> bool {
        self.frame.source == Source::User
    }
}

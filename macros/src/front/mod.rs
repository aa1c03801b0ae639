//! From Rust syntax to the IR, in one pass that infers types as it goes.
//!
//! Nodes refer to their types and operations by index, so both are filled in at the end, when
//! inference is done. rustc checks the function itself; this only has to agree with it on the
//! programs that it accepts. Where that rests on a guess, the guess is an [`assumption`].

mod assign;
pub mod assumption;
mod builder;
mod call;
pub mod check;
mod compound;
mod constant;
mod control;
mod expr;
pub mod fragments;
pub mod hygiene;
mod infer;
mod loops;
mod matching;
pub mod names;
pub mod nesting;
mod operator;
mod pattern;
mod resolve;
mod scope;
mod sequence;
mod size;
pub mod types;

use syn::ItemFn;
use syn::spanned::Spanned;

use self::assumption::Assumptions;
use self::builder::Builder;
use self::infer::Inference;
use self::loops::JumpTarget;
use self::names::Names;
use self::resolve::Pending;
use self::scope::Scopes;
use crate::diagnostic::Result;
use crate::ir::{self, Expr, Function, LocalKind, Prim, ops};

/// The result of lowering an expression, besides the statements that were emitted.
#[derive(Clone)]
enum Value {
    Expr(Expr),
    /// `&mut` of this place. No pointer exists at run time: each use is replaced by the place.
    Borrowed(Expr),
    Unit,
    /// Control does not get here, as after a `return`.
    Never,
}

struct Lowerer<'a> {
    names: &'a Names,
    /// Whether the body is a definition from the op table, which may call internal rows.
    is_op_body: bool,
    signature: ir::Signature,
    types: Inference,
    scopes: Scopes,
    code: Builder,
    /// The loops and labelled blocks that are open, innermost last.
    targets: Vec<JumpTarget>,
    /// The number of inner blocks so far, which also numbers the labels.
    blocks: usize,
    /// The number of expressions so far, counting each copy.
    expressions: usize,
    pending: Pending,
    assumptions: Assumptions,
}

/// Lowers a kernel. The assumptions refer to `item`'s nodes by address, so it must not move.
pub fn lower(item: &ItemFn, names: &Names) -> Result<(Function, Assumptions)> {
    let mut lowerer = Lowerer::run(item, names, false)?;
    // rustc types a generic body once: a literal that must be `f32` for `F = f32` is so for `f64`.
    if names.is_generic() && lowerer.converts_a_literal() {
        let narrow = names.with_float(Prim::F32);
        lowerer.apply_narrowing(&Lowerer::run(item, &narrow, false)?.narrow_conversions()?)?;
    }
    lowerer.resolve(&item.sig.ident)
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
    let item: ItemFn = syn::parse_str(&source)?;
    let (function, _) = Lowerer::run(&item, &Names::default(), true)?.resolve(&item.sig.ident)?;
    Ok(function)
}

impl<'a> Lowerer<'a> {
    /// Lowers the body. [`Self::resolve`] then fills in what depends on the inferred types.
    fn run(item: &ItemFn, names: &'a Names, is_op_body: bool) -> Result<Self> {
        let signature = types::signature(&item.sig, names)?;
        let mut lowerer = Lowerer {
            names,
            is_op_body,
            signature: signature.clone(),
            types: Inference::default(),
            scopes: Scopes::default(),
            code: Builder::default(),
            targets: Vec::new(),
            blocks: 0,
            expressions: 0,
            pending: Pending::default(),
            assumptions: Assumptions::default(),
        };
        lowerer.params(&item.sig, &signature)?;
        let value = lowerer.block(&item.block)?;
        if !(matches!(value, Value::Unit) && signature.result.is_unit()) {
            lowerer.emit_return(value, item.block.brace_token.span.close())?;
        }
        Ok(lowerer)
    }

    fn params(&mut self, written: &syn::Signature, signature: &ir::Signature) -> Result<()> {
        let mut declared = Vec::new();
        for (param, ir::ParamType { ty, writable }) in
            types::typed_params(written).zip(&signature.params)
        {
            let kind = if *writable { LocalKind::Pointer } else { LocalKind::Immutable };
            let name = match &*param.pat {
                syn::Pat::Ident(binding) => pattern::local_name(&binding.ident),
                _ => "_".into(),
            };
            let local = self.code.local(name, self.types.known(ty), kind);
            declared.push((&param.pat, self.code.read(local, param.pat.span()), *writable));
        }
        self.scopes.enter(Vec::new());
        for (pattern, param, writable) in declared {
            match &**pattern {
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
}

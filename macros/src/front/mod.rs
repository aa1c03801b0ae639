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
mod extent;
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
pub mod types;

use syn::ItemFn;
use syn::spanned::Spanned;

use self::assumption::Assumptions;
use self::builder::Builder;
use self::infer::Inference;
use self::loops::Target;
use self::names::Names;
use self::resolve::Pending;
use self::scope::Scopes;
use crate::diagnostic::Result;
use crate::ir::{self, Expr, Function, LocalKind, Prim, ops};

/// What lowering an expression leaves behind, besides the statements that it emits.
#[derive(Clone)]
enum Value {
    Is(Expr),
    /// `&mut` of this place. It never exists at run time: using it names the place again.
    Borrowed(Expr),
    Unit,
    /// Control does not get here, as after a `return`.
    Never,
}

struct Lowerer<'a> {
    names: &'a Names,
    /// Whether this is one of the table's definitions, which may call its internal rows.
    in_table: bool,
    signature: ir::Signature,
    types: Inference,
    scopes: Scopes,
    code: Builder,
    /// The loops and scopes that are open, innermost last.
    targets: Vec<Target>,
    /// The inner blocks so far, which also numbers the labels.
    blocks: usize,
    /// The expressions so far, counting each copy.
    expressions: usize,
    pending: Pending,
    assumptions: Assumptions,
}

/// The assumptions point into `item`, and their types are among the function's.
pub fn lower(item: &ItemFn, names: &Names) -> Result<(Function, Assumptions)> {
    let mut lowerer = Lowerer::run(item, names, false)?;
    // What rustc decides for a generic kernel holds for both instances, and `f32` decides most.
    if names.is_generic() && lowerer.converts_a_literal() {
        let narrow = names.with_float(Prim::F32);
        lowerer.narrow_as(&Lowerer::run(item, &narrow, false)?.narrow_conversions()?)?;
    }
    lowerer.resolve(&item.sig.ident)
}

/// Lowers a row of the table from its definition.
pub fn lower_definition(row: ops::Instance, definition: &str) -> Result<Function> {
    lower_row(row, definition, false)
}

/// Lowers one of a row's slopes. It takes the row's result last, and ends in its only `return`.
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
    /// Lowers the body, and leaves its types to be settled.
    fn run(item: &ItemFn, names: &'a Names, in_table: bool) -> Result<Self> {
        let signature = types::signature(&item.sig, names)?;
        let mut lowerer = Lowerer {
            names,
            in_table,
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
            lowerer.leave_with(value, item.block.brace_token.span.close())?;
        }
        Ok(lowerer)
    }

    fn params(&mut self, written: &syn::Signature, signature: &ir::Signature) -> Result<()> {
        let mut declared = Vec::new();
        for (param, ir::ParamType { ty, writable }) in
            types::typed_params(written).zip(&signature.params)
        {
            let kind = if *writable { LocalKind::Pointer } else { LocalKind::Fixed };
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
                    self.scopes.bind(ident, Value::Is(param));
                }
                _ => self.bind(pattern, Value::Is(param))?,
            }
        }
        Ok(())
    }
}

//! Closures and nested `fn`s, which are inlined wherever they are called.
//!
//! A closure keeps the scopes in which it was written, so its body names the same locals. The borrow
//! checker sees to it that nothing else changes them while it lives.

use std::mem;
use std::rc::Rc;

use proc_macro2::Span;
use syn::ext::IdentExt;
use syn::visit::{self, Visit};
use syn::{Expr as Syntax, Ident, Pat, ReturnType};

use super::assumption::NodeId;
use super::call::Callable;
use super::infer::Bound;
use super::loops::BlockKind;
use super::scope::{Items, Scopes};
use super::types::typed_params;
use super::{Frame, Lowerer, Source, Value};
use crate::diagnostic::{Diagnostic, Result, refuse_at};
use crate::ir::{LocalKind, TypeId};

/// Bounds the recursion of lowering, where a call counts as several levels of an expression.
pub const MAX_DEPTH: usize = 640;
const CALL_DEPTH: usize = 6;

pub const TOO_MANY_CALLS: &str = "these calls nest too deeply, or recurse, and a GPU has no call \
    stack; use a loop, or move a function out and mark it `#[kernel]`";

pub struct Code {
    pub params: Vec<Pat>,
    pub output: ReturnType,
    pub body: Syntax,
}

impl Code {
    pub fn of(item: &syn::ItemFn) -> Self {
        let params = typed_params(&item.sig).cloned().map(Pat::Type).collect();
        let block = syn::ExprBlock { attrs: Vec::new(), label: None, block: (*item.block).clone() };
        Self { params, output: item.sig.output.clone(), body: Syntax::Block(block) }
    }
}

#[derive(Clone)]
pub struct Closure {
    code: Rc<Code>,
    scopes: Scopes,
    source: Source,
    /// The types of the parameters and then of the result, which all calls of a closure share.
    types: Vec<TypeId>,
    /// The bindings that `move` copied, which a copy of the closure copies again.
    state: Vec<usize>,
}

impl Closure {
    /// A function that captures nothing, and whose calls each have their own types.
    pub(super) fn function(code: Rc<Code>, scopes: Scopes, source: Source) -> Self {
        Self { code, scopes, source, types: Vec::new(), state: Vec::new() }
    }

    pub fn first_param(&self) -> Option<TypeId> {
        self.types.first().copied()
    }
}

impl Value {
    fn stateful_closure(&self) -> Option<&Closure> {
        let Self::Function(function) = self else { return None };
        let Callable::Closure(closure) = &**function else { return None };
        (!closure.state.is_empty()).then_some(closure)
    }

    pub fn has_state(&self) -> bool {
        self.stateful_closure().is_some()
    }

    /// A reference to a closure, whose copies share its state.
    pub fn sharing_state(self) -> Self {
        match self.stateful_closure() {
            Some(closure) => {
                Callable::Closure(Closure { state: Vec::new(), ..closure.clone() }).into()
            }
            None => self,
        }
    }
}

impl Lowerer<'_> {
    pub(super) fn closure(&mut self, closure: &syn::ExprClosure) -> Result<Value> {
        let (params, output) = (closure.inputs.iter().cloned().collect(), closure.output.clone());
        let code = Rc::new(Code { params, output, body: (*closure.body).clone() });
        let [copies, originals] =
            [&code.body, &*closure.body].map(|body| NodeId::all(|ids| ids.visit_expr(body)));
        self.keep(&code, copies, originals);

        let types = (0..=code.params.len()).map(|_| self.types.unknown(Bound::Any)).collect();
        let mut state = Vec::new();
        if closure.capture.is_some() {
            let names = Mentions::of(&code.body).names;
            for (at, (name, value)) in self.scopes.bindings.iter().enumerate() {
                state.extend((names.contains(&name.unraw()) && self.is_state(value)).then_some(at));
            }
        }
        let (scopes, source) = (self.scopes.clone(), self.frame.source);
        Ok(self.with_own_state(Closure { code, scopes, source, types, state }))
    }

    pub(super) fn nested_function(&mut self, item: &syn::ItemFn) -> Rc<Code> {
        let code = Rc::new(Code::of(item));
        let copies = NodeId::all(|ids| visit::visit_expr(ids, &code.body));
        self.keep(&code, copies, NodeId::all(|ids| ids.visit_block(&item.block)));
        code
    }

    /// Keeps a copy of some code in place, so that claims about it can reach the original.
    fn keep(&mut self, code: &Rc<Code>, copies: Vec<NodeId>, originals: Vec<NodeId>) {
        self.expressions += copies.len();
        self.assumptions.alias(copies, originals);
        self.copied_code.push(code.clone());
    }

    fn is_state(&self, value: &Value) -> bool {
        match value {
            Value::Expr(value) => self.code.can_change(value),
            Value::Tuple(parts) => parts.iter().any(|part| self.is_state(part)),
            other => other.has_state(),
        }
    }

    fn with_own_state(&mut self, mut closure: Closure) -> Value {
        for &at in &closure.state {
            let (name, value) = &mut closure.scopes.bindings[at];
            *value = self.copy_state(name, value.clone());
        }
        Callable::Closure(closure).into()
    }

    fn copy_state(&mut self, name: &Ident, value: Value) -> Value {
        match value {
            Value::Expr(value) => {
                Value::Expr(self.code.declare(&name.unraw().to_string(), LocalKind::Mutable, value))
            }
            Value::Tuple(parts) => {
                Value::Tuple(parts.into_iter().map(|part| self.copy_state(name, part)).collect())
            }
            other => self.by_value(other),
        }
    }

    /// Uses a local by value. A closure may be `Copy`, so the state that it owns is copied.
    pub(super) fn by_value(&mut self, value: Value) -> Value {
        match value.stateful_closure() {
            Some(closure) if self.frame.source == Source::User => {
                self.with_own_state(closure.clone())
            }
            _ => value,
        }
    }

    pub(super) fn inline(
        &mut self,
        closure: &Closure,
        args: Vec<Value>,
        span: Span,
    ) -> Result<Value> {
        if args.len() != closure.code.params.len() {
            return Err(Diagnostic::IllTyped(span));
        } else if self.depth + CALL_DEPTH > MAX_DEPTH {
            return refuse_at(span, TOO_MANY_CALLS);
        }
        self.depth += CALL_DEPTH;
        let frame = mem::replace(&mut self.frame, Frame { source: closure.source, exit: None });
        let result = self.within(&closure.scopes, |this| this.run(closure, args, span))?;
        (self.frame, self.depth) = (frame, self.depth - CALL_DEPTH);
        Ok(self.as_rvalue(result))
    }

    fn run(
        &mut self,
        Closure { code, types, .. }: &Closure,
        args: Vec<Value>,
        span: Span,
    ) -> Result<Value> {
        self.scopes.enter(Items::default());
        for (at, (param, arg)) in code.params.iter().zip(args).enumerate() {
            let (pattern, arg) = match param {
                Pat::Type(typed) => (&*typed.pat, self.coerce(arg, &typed.ty)?),
                pattern => (pattern, arg),
            };
            self.share_type(types.get(at), &arg, span)?;
            self.bind(pattern, arg)?;
        }
        let mut result = self.inlined_body(&code.body, span)?;
        if let ReturnType::Type(_, ty) = &code.output {
            result = self.coerce(result, ty)?;
        }
        self.share_type(types.last(), &result, span)?;
        Ok(result)
    }

    /// A body gets a block only if it can leave early, since a closure or a slice cannot leave a block.
    fn inlined_body(&mut self, body: &Syntax, span: Span) -> Result<Value> {
        if !Mentions::of(body).returns {
            return self.expr(body);
        }
        self.breakable(BlockKind::Block, None, span, |this, label| {
            this.frame.exit = Some(label);
            let value = this.expr(body)?;
            this.break_to(label, value, span)
        })
    }

    fn share_type(&mut self, shared: Option<&TypeId>, value: &Value, span: Span) -> Result<()> {
        let ty = self.type_of(value);
        shared.map_or(Ok(()), |&shared| self.types.unify(shared, ty, span))
    }
}

/// What a function's body mentions.
#[derive(Default)]
struct Mentions {
    names: Vec<Ident>,
    /// Whether it has a `return` or a `?` of its own.
    returns: bool,
}

impl Mentions {
    fn of(body: &Syntax) -> Self {
        let mut survey = Self::default();
        survey.visit_expr(body);
        survey
    }
}

impl Visit<'_> for Mentions {
    fn visit_expr(&mut self, expr: &Syntax) {
        let returned = self.returns;
        visit::visit_expr(self, expr);
        match expr {
            Syntax::Path(path) => self.names.extend(path.path.get_ident().map(Ident::unraw)),
            Syntax::Return(_) | Syntax::Try(_) => self.returns = true,
            Syntax::Closure(_) => self.returns = returned,
            _ => {}
        }
    }

    fn visit_item(&mut self, _: &syn::Item) {}
}

//! Closures, nested `fn`s and methods, with random bodies.
//!
//! A closure writes at most one of the variables that it captures, and only reads the others.

use std::fmt::Write;
use std::mem;

use super::form::{Form, split_types};
use super::scope::Variable;
use super::{F32, Generator, Ty};

/// The paths that can stand for a closure, by signature.
const PATHS: &[Form] = &[
    ("() -> T", "<T>::default"),
    ("(T) -> Option<T>", "Some"),
    ("(Int) -> Int", "Int::`reverse_bits|wrapping_neg`"),
    ("(Int) -> Option<Int>", "Int::checked_neg"),
    ("(Int, Int) -> Int", "Int::`max|saturating_add|wrapping_sub`"),
    ("(Int, Int) -> Int", "std::cmp::`max|min`"),
    ("(u8) -> i32", "i32::from"),
    ("(bool) -> Int", "Int::from"),
    ("(i32) -> u32", "i32::`count_ones|unsigned_abs`"),
    ("(f32) -> bool", "f32::is_nan"),
    ("(f32) -> f32", "f32::`abs|floor`"),
    ("(f32, f32) -> f32", "`f32::max|f32::min|blend|limited`"),
    ("(f32) -> Shape", "Shape::Circle"),
    ("(i32) -> Record", "Record::from"),
    ("(Record) -> Option<Record>", "Record::checked"),
    ("(&Record) -> i32", "`self::weigh|Record::level`"),
    ("(Shape) -> u32", "encode"),
    ("(Mode) -> Mode", "Mode::next"),
];

/// A closure or a nested `fn` that has a name.
#[derive(Clone)]
pub struct Callable {
    name: String,
    params: Vec<Ty>,
    result: Ty,
    /// Whether it may be an `FnMut`, which a call borrows by `&mut`.
    has_state: bool,
}

impl Generator {
    /// A closure or a path to pass as an argument. `params` is a list of types.
    pub(super) fn function_argument(
        &mut self,
        params: &str,
        result: Ty,
        may_write: bool,
    ) -> String {
        let (arguments, signature) =
            (self.type_arguments(result), format!("({params}) -> {result}"));
        let paths = Vec::from_iter(PATHS.iter().filter(|it| arguments.apply(it.0) == signature));
        match self.random.choice(paths) {
            Some((_, path)) if self.random.u8(..3) == 0 => self.fill(&arguments.apply(path)),
            _ => {
                let is_typed = self.random.u8(..5) == 0;
                self.closure(&split_types(params), result, may_write, is_typed)
            }
        }
    }

    /// A closure, whose captures stay borrowed.
    fn closure(&mut self, params: &[&str], result: Ty, may_write: bool, is_typed: bool) -> String {
        let is_move = self.random.u8(..4) == 0;
        let writable = self.visible().into_iter().filter(|it| {
            it.is_mutable && !it.is_reference() && matches!(it.ty, Some(Ty::Int(_) | F32))
        });
        let written = self.random.choice(Vec::from_iter(writable.map(|it| it.name)));
        let written = written.filter(|_| may_write && !self.is_pure && self.random.u8(..3) != 0);

        let mut captures = self.variables.clone();
        for capture in &mut captures {
            capture.is_mutable &= Some(capture.name) == written;
            // `move` would take the reference itself away.
            capture.ty = capture.ty.filter(|_| !(is_move && capture.is_reference()));
        }
        let text = self.in_function(captures, result, |this| {
            let mut inputs = Vec::from_iter(written);
            let params = this.params(params, is_typed, &mut inputs);
            let output =
                if is_typed && this.random.bool() { format!("-> {result}") } else { String::new() };
            let (statements, value) = this.function_body(&inputs, result);
            let is_bare = output.is_empty() && statements.is_empty() && !value.is_empty();
            let body = if is_bare { value } else { format!("{{ {statements}{value} }}") };
            format!("{}|{params}| {output} {body}", if is_move { "move " } else { "" })
        });
        if !is_move {
            self.borrow(&text);
            self.borrow_mut(written.unwrap_or_default());
        }
        text
    }

    /// A `fn` item. `receiver` is `self` as its signature has it, and as a variable.
    fn item(
        &mut self,
        name: &str,
        receiver: Option<(&str, Variable)>,
        params: &[&str],
        result: Ty,
    ) -> String {
        let callables = mem::take(&mut self.callables);
        let text = self.in_function(Vec::from_iter(receiver.map(|it| it.1)), result, |this| {
            let mut inputs = Vec::from_iter(receiver.map(|it| it.1.name));
            let receiver = receiver.map(|it| format!("{}, ", it.0)).unwrap_or_default();
            let params = this.params(params, true, &mut inputs);
            let (statements, value) = this.function_body(&inputs, result);
            format!("fn {name}({receiver}{params}) -> {result} {{ {statements}{value} }}")
        });
        self.callables = callables;
        text
    }

    /// Runs `make` inside a function that sees `variables`, and from which only `return` leaves.
    fn in_function(
        &mut self,
        variables: Vec<Variable>,
        result: Ty,
        make: impl FnOnce(&mut Self) -> String,
    ) -> String {
        let stateless = self.callables.iter().filter(|it| !it.has_state).cloned().collect();
        let outer = (
            mem::replace(&mut self.variables, variables),
            mem::replace(&mut self.callables, stateless),
            mem::take(&mut self.targets),
            mem::take(&mut self.is_pure),
            self.result.replace(result),
        );
        let text = make(self);
        (self.variables, self.callables, self.targets, self.is_pure, self.result) = outer;
        text
    }

    fn params(&mut self, types: &[&str], is_typed: bool, names: &mut Vec<&'static str>) -> String {
        let params = types.iter().map(|ty| {
            let pattern = self.binding_pattern(ty, names);
            if is_typed { format!("{pattern}: {ty}") } else { pattern }
        });
        Vec::from_iter(params).join(", ")
    }

    /// A pattern for `ty`, which may have references and tuples in it. Declares a variable for each
    /// part, under a name that is not yet in `names`, and adds it there.
    pub(super) fn binding_pattern(&mut self, ty: &str, names: &mut Vec<&'static str>) -> String {
        if let Some(ty) = Ty::named(ty) {
            let mut name = self.name();
            while names.contains(&name) {
                name = self.name();
            }
            names.push(name);
            self.declare(name, ty, false);
            name.into()
        } else if let Some(referent) = ty.strip_prefix("&mut ").and_then(Ty::named) {
            names.push("(*state)");
            self.declare("(*state)", referent, true);
            "state".into()
        } else if let Some(referent) = ty.strip_prefix('&') {
            format!("&{}", self.binding_pattern(referent, names))
        } else {
            format!("({})", self.params(&split_types(&ty[1..ty.len() - 1]), false, names))
        }
    }

    /// Statements and a result. Few expressions are large enough to name all the `inputs`, so those
    /// are mixed into the result, and into each of them that is mutable.
    fn function_body(&mut self, inputs: &[&str], result: Ty) -> (String, String) {
        let mut body = String::new();
        for input in self.named(inputs).into_iter().filter(|it| it.is_mutable) {
            if let Some(ty @ (Ty::Int(_) | F32 | Ty::Record)) = input.ty {
                let others = Vec::from_iter(inputs.iter().copied().filter(|it| *it != input.name));
                let _ = write!(body, "{} = {};", input.name, self.mixed(input.name, ty, &others));
            }
        }
        if self.fuel > 0 {
            match self.random.u8(..8) {
                0 => body += &format!("if {} {{ {} }};", self.expr(Ty::Bool, true), self.jump()),
                1 => body += &self.statements(),
                _ => {}
            }
        }
        if result == Ty::Unit {
            return (body, String::new());
        }
        let value = self.expr(result, false);
        (
            body,
            if inputs.is_empty() {
                value
            } else {
                format!("({})", self.mixed(&value, result, inputs))
            },
        )
    }

    /// An expression of type `ty` that depends on `value` and on the `inputs`.
    fn mixed(&self, value: &str, ty: Ty, inputs: &[&str]) -> String {
        let inputs = self.named(inputs);
        let word = Self::digest(&inputs);
        match ty {
            Ty::Int(_) => format!("{{ {value} }} * 3 + {word} as {ty}"),
            F32 => {
                let floats = inputs.iter().filter_map(|it| it.ty?.float_part(it.name));
                let floats = floats.reduce(|all, float| format!("blend({all}, {float})"));
                format!("blend({value}, {})", floats.unwrap_or(format!("({word} % 8) as f32")))
            }
            Ty::Bool => format!("{value} ^ ({word} % 3 == 0)"),
            Ty::Record => format!("Record {{ count: {word}, ..{value} }}"),
            Ty::Option(_) => format!("if {word} % 5 == 0 {{ None }} else {{ {value} }}"),
            _ => value.into(),
        }
    }

    /// The visible variables with these names.
    pub(super) fn named(&self, names: &[&str]) -> Vec<Variable> {
        self.visible()
            .into_iter()
            .filter(|it| it.ty.is_some() && names.contains(&it.name))
            .collect()
    }

    /// Statements that define a closure or a nested `fn`, do other things, and then call it.
    pub(super) fn definition_and_calls(&mut self) -> String {
        let (name, result) = (self.unique_name("call"), self.any_type());
        let params = Vec::from_iter((0..self.random.usize(..3)).map(|_| self.element_type()));
        let types = Vec::from_iter(params.iter().map(Ty::to_string));
        let types = Vec::from_iter(types.iter().map(String::as_str));
        let (is_item, has_state) =
            self.pick(&[(true, false), (false, false), (false, true), (false, true)]);
        let callable = Callable { name: name.clone(), params, result, has_state };

        self.borrowing(|this| {
            let mut text = match is_item {
                true => this.item(&name, None, &types, result),
                false => {
                    format!("let mut {name} = {};\n", this.closure(&types, result, has_state, true))
                }
            };
            text += &this.shadow_capture(&text);
            this.callables.push(callable.clone());
            text += &this.statement();
            for _ in 0..this.random.usize(1..3) {
                let (variable, call) = (this.name(), this.call_of(&callable));
                this.declare(variable, result, true);
                let _ = writeln!(text, "let mut {variable} = {call};");
            }
            this.callables.pop();
            text
        })
    }

    /// Perhaps a `let` that shadows a variable which `closure` names, or an assignment to one.
    fn shadow_capture(&mut self, closure: &str) -> String {
        let may_shadow = |it: &Variable| !it.is_reference() && it.name != "self";
        let captures =
            self.visible().into_iter().filter(|it| may_shadow(it) && it.is_named_in(closure));
        match self.random.choice(Vec::from_iter(captures)) {
            // Only a `move` closure leaves its captures mutable.
            Some(Variable { name, ty: Some(ty), is_mutable: true }) => {
                format!("{name} = {};\n", self.expr(ty, true))
            }
            // One that the closure writes has no type here. Shadowed, its value would go unobserved.
            Some(Variable { name, ty: Some(ty), .. }) => {
                let value = self.expr(ty, false);
                self.declare(name, ty, true);
                format!("let mut {name} = {value};\n")
            }
            _ => String::new(),
        }
    }

    /// A call of a closure or nested `fn` in scope, if any has this result.
    pub(super) fn call(&mut self, ty: Ty) -> Option<String> {
        let fits = |it: &&Callable| it.result == ty && !(it.has_state && self.is_pure);
        let callable =
            self.random.choice(Vec::from_iter(self.callables.iter().filter(fits).cloned()))?;
        Some(self.call_of(&callable))
    }

    fn call_of(&mut self, Callable { name, params, has_state, .. }: &Callable) -> String {
        let callables = self.callables.clone();
        self.callables.retain(|it| !(it.has_state && it.name == *name));
        let args = Vec::from_iter(params.iter().map(|ty| self.expr(*ty, params.len() > 1)));
        self.callables = callables;
        match &args[..] {
            [arg] if self.random.bool() => {
                format!("[{arg}; 2].map({}{name})[1]", if *has_state { "&mut " } else { "" })
            }
            _ => format!("{name}({})", args.join(", ")),
        }
    }

    /// A call of a new method of `Record`, whose `impl` goes beside the kernel.
    pub(super) fn new_method_call(&mut self, result: Ty) -> String {
        let (written, name, is_mutable, hole) = self.pick(&[
            ("self", "self", false, "Record"),
            ("mut self", "self", true, "Record"),
            ("&self", "(*self)", false, "ref Record"),
            ("&mut self", "(*self)", true, "place Record"),
        ]);
        let receiver = (written, Variable { name, ty: Some(Ty::Record), is_mutable });
        // All the kernels share the type, and so its methods' names.
        let method = self.unique_name(&format!("method_{}_", self.seed));
        let param = self.any_type().to_string();
        let item = self.item(&method, Some(receiver), &[&param], result);
        let attribute = if self.is_smooth { "#[kernel(grad)]" } else { "#[kernel]" };
        let _ = writeln!(self.impls, "{attribute}\nimpl Record {{ {item} }}");
        self.fill(&format!("`{hole}`.{method}(`known {param}`)"))
    }
}

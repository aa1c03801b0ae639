//! Has naga check a kernel's WGSL, so that a fault in it fails `cargo check` and not a launch.

use std::error::Error;

use naga::valid::{Capabilities, ValidationFlags, Validator};

use crate::back::shader::{SLICES, Shader};
use crate::back::{Target, Wgsl};
use crate::diagnostic::{Result, refuse_at};
use crate::front::nesting::TOO_DEEP;
use crate::ir::{Function, LocalId};
use crate::rows::Program;

pub fn check(function: &Function, wgsl: &Shader) -> Result<()> {
    check_with(function, wgsl, String::new())
}

pub fn check_rows(program: &Program, wgsl: &Shader) -> Result<()> {
    check_with(&program.main, wgsl, runtime_stubs(program))
}

fn check_with(function: &Function, wgsl: &Shader, stubs: String) -> Result<()> {
    // The function comes first, so that a line of the module is a line of the function.
    let mut module = wgsl.text.clone();
    module.extend(wgsl.support.iter().map(String::as_str));
    module.extend(callee_stubs(function).chain([stubs]));
    validate(&fill_placeholders(&module)).or_else(|NagaError { line, message }| {
        let span = line.and_then(|line| wgsl.spans.get(line).copied());
        let span = span.unwrap_or(function.name.span());
        // naga counts nested blocks and a const's nested parts together; `front` does not.
        if message.contains("recursion limit") {
            return refuse_at(span, TOO_DEEP);
        }
        refuse_at(
            span,
            format!("naga rejects the WGSL for this code, which is a bug in kernwise: {message}"),
        )
    })
}

/// Replaces the linker's `$..$` placeholders with dummy values and names, so that naga can parse.
fn fill_placeholders(text: &str) -> String {
    let pieces = text.split('$').enumerate().map(|(index, piece)| match piece {
        _ if index % 2 == 0 => piece.to_owned(),
        "loops" => String::new(),
        // A length that no real array has, and that differs for each placeholder.
        _ if piece.starts_with("len") => {
            (257 + piece["len".len()..].parse().unwrap_or(0)).to_string()
        }
        _ if piece.starts_with("const") && piece.contains('.') => "0u".to_owned(),
        _ if piece.starts_with("const") => "0u, 0u".to_owned(),
        _ => format!("fn_{piece}"),
    });
    pieces.collect()
}

fn callee_stubs(function: &Function) -> impl Iterator<Item = String> {
    function.callees.iter().enumerate().map(|(index, callee)| {
        let header = Wgsl
            .signature(&format!("fn_call{index}"), None, &callee.signature, &|at| format!("p{at}"));
        let result = &callee.signature.result;
        let body = (!result.is_unit()).then(|| format!("return {}();", Wgsl.type_name(result)));
        format!("{header} {{ {} }}\n", body.unwrap_or_default())
    })
}

/// Stands in for the functions that the runtime defines for a row kernel.
fn runtime_stubs(program: &Program) -> String {
    let stub = |name: String, params: &[&str], result: &str| {
        let params = params.iter().enumerate().map(|(at, ty)| format!(", p{at}: {ty}"));
        let (params, slices) = (String::from_iter(params), Wgsl.param(SLICES[0], SLICES[1], true));
        match result {
            "" => format!("fn kw_{name}({slices}{params}) {{}}\n"),
            _ => format!("fn kw_{name}({slices}{params}) -> {result} {{ return {result}(); }}\n"),
        }
    };
    let mut text = format!("struct {} {{ unused: u32 }}\n", SLICES[1]);
    text.extend(["is_live", "elect"].map(|name| stub(name.into(), &[], "bool")));
    text += &stub("any".into(), &["bool"], "bool");
    for (LocalId(slice), param) in program.main.params().filter(|(_, param)| param.is_slice) {
        let item = &*Wgsl.type_name(&param.ty);
        text += &stub(format!("len{slice}"), &[], "u32");
        text += &stub(format!("item{slice}"), &["u32"; 3], item);
        text += &stub(format!("clamped_item{slice}"), &["u32"; 3], item);
        text += &stub(format!("set_item{slice}"), &["u32", "u32", "u32", item], "");
        text += &stub(format!("rounded{slice}"), &[item], item);
    }
    for (number, each) in program.loops.iter().enumerate() {
        let [captures, totals] = [&each.captures, &each.totals].map(|ty| Wgsl.type_name(ty));
        text += &stub(format!("loop{number}"), &["u32", &captures, &totals], &totals);
    }
    for (number, ty) in program.broadcasts.iter().map(|ty| Wgsl.type_name(ty)).enumerate() {
        text += &stub(format!("broadcast{number}"), &[&ty], &ty);
    }
    text
}

struct NagaError {
    /// Counted from 0.
    line: Option<usize>,
    message: String,
}

fn validate(source: &str) -> std::result::Result<(), NagaError> {
    let line_of =
        |span: naga::Span| span.to_range().map(|at| source[..at.start].matches('\n').count());
    let module = naga::front::wgsl::parse_str(source).map_err(|error| NagaError {
        line: error.labels().next().and_then(|(span, _)| line_of(span)),
        message: std::iter::once(error.message())
            .chain(error.notes())
            .collect::<Vec<_>>()
            .join(": "),
    })?;
    let mut validator = Validator::new(ValidationFlags::all(), Capabilities::default());
    validator.validate(&module).map(drop).map_err(|error| {
        let causes = std::iter::successors(Some(error.as_inner() as &dyn Error), |&e| e.source());
        NagaError {
            // The spans run from the whole function inwards.
            line: error.spans().last().and_then(|(span, _)| line_of(*span)),
            message: causes.map(ToString::to_string).collect::<Vec<_>>().join(": "),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::back::shader;
    use crate::diagnostic::Diagnostic;
    use crate::front::{self, names::Names};
    use crate::ir::ops;

    const SOURCE: &str = "fn broken(x: f32, n: u32) -> f32 {
        let doubled = n + n;
        let root = x.sqrt();
        root + doubled as f32
    }";

    fn lowered() -> Function {
        let (item, names): (syn::ItemFn, _) = (syn::parse_str(SOURCE).unwrap(), Names::default());
        front::lower(&item, front::types::signature(&item.sig, &names).unwrap(), &names).unwrap().0
    }

    fn assert_rejected_at_line(function: &Function, wgsl: &Shader, line: usize) {
        let Err(Diagnostic::Unsupported(error)) = check(function, wgsl) else { panic!("accepted") };
        assert!(error.to_string().starts_with("naga rejects"), "{error}");
        assert_eq!(error.span().start().line, line, "{error}");
    }

    #[test]
    fn a_wrong_operation_is_reported_on_its_rust_line() {
        let mut function = lowered();
        assert!(check(&function, &shader::print(&function, &Wgsl).unwrap()).is_ok());
        function.ops[1] = ops::find("reverse_bits", crate::ir::Prim::U32, None).unwrap();
        assert_rejected_at_line(&function, &shader::print(&function, &Wgsl).unwrap(), 3);
    }

    #[test]
    fn wrong_syntax_is_reported_on_its_rust_line() {
        let function = lowered();
        let mut wgsl = shader::print(&function, &Wgsl).unwrap();
        wgsl.text = wgsl.text.replace("n_1 + n_1", "n_1 +");
        assert_rejected_at_line(&function, &wgsl, 2);
    }
}

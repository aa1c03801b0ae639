//! Has naga check a kernel's WGSL, so that a fault in it fails `cargo check` and not a launch.

use std::error::Error;

use naga::valid::{Capabilities, ValidationFlags, Validator};

use crate::back::Wgsl;
use crate::back::shader::{Shader, Target};
use crate::ir::Function;
use crate::rejection::{Result, refuse_at};

pub fn check(function: &Function, wgsl: &Shader) -> Result<()> {
    // The function comes first, so that a line of the module is a line of the function.
    let mut module = fill_holes(&wgsl.text);
    module.extend(wgsl.support.iter().map(String::as_str));
    module.extend(callee_stubs(function));
    validate(&module).or_else(|Fault { line, message }| {
        let span = line.and_then(|line| wgsl.spans.get(line).copied());
        refuse_at(
            span.unwrap_or(function.name.span()),
            format!("naga rejects the WGSL for this code, which is a bug in kernwise: {message}"),
        )
    })
}

/// Gives the linker's holes stand-ins of the right kind.
fn fill_holes(text: &str) -> String {
    let pieces = text.split('$').enumerate().map(|(index, piece)| match piece {
        _ if index % 2 == 0 => piece.to_owned(),
        _ if piece.starts_with("word") => "0u".to_owned(),
        _ => format!("fn_{piece}"),
    });
    pieces.collect()
}

fn callee_stubs(function: &Function) -> impl Iterator<Item = String> {
    function.callees.iter().enumerate().map(|(index, callee)| {
        let params: Vec<_> = (callee.signature.params.iter().enumerate())
            .map(|(at, param)| {
                Wgsl.param(&format!("p{at}"), &Wgsl.type_name(&param.ty), param.writable)
            })
            .collect();
        let result = &callee.signature.result;
        let result = (!result.is_unit()).then(|| Wgsl.type_name(result));
        let header = Wgsl.header(&format!("fn_call{index}"), &params, result.as_deref());
        let body = result.map(|ty| format!("return {ty}();")).unwrap_or_default();
        format!("{header} {{ {body} }}\n")
    })
}

struct Fault {
    /// Counted from 0.
    line: Option<usize>,
    message: String,
}

fn validate(source: &str) -> std::result::Result<(), Fault> {
    let line_of =
        |span: naga::Span| span.to_range().map(|at| source[..at.start].matches('\n').count());
    let module = naga::front::wgsl::parse_str(source).map_err(|error| Fault {
        line: error.labels().next().and_then(|(span, _)| line_of(span)),
        message: error.message().to_owned(),
    })?;
    let mut validator = Validator::new(ValidationFlags::all(), Capabilities::default());
    validator.validate(&module).map(drop).map_err(|error| {
        let causes = std::iter::successors(Some(error.as_inner() as &dyn Error), |&e| e.source());
        Fault {
            // The spans run from the whole function inwards.
            line: error.spans().last().and_then(|(span, _)| line_of(*span)),
            message: causes.map(ToString::to_string).collect::<Vec<_>>().join(": "),
        }
    })
}

//! WGSL's syntax.

use super::shader::Target;
use crate::ir::ops::Op;
use crate::ir::{LocalKind, Prim};

pub struct Wgsl;

impl Target for Wgsl {
    fn prim(&self, prim: Prim) -> &'static str {
        prim.name()
    }

    fn form(&self, op: &Op) -> &'static str {
        op.wgsl
    }

    fn int_suffix(&self) -> &'static str {
        "i"
    }

    fn variable(&self, name: &str, ty: &str, kind: LocalKind) -> String {
        let keyword = if kind == LocalKind::Fixed { "let" } else { "var" };
        format!("{keyword} {name}: {ty}")
    }

    fn param(&self, name: &str, ty: &str, writable: bool) -> String {
        if writable { format!("{name}: ptr<function, {ty}>") } else { format!("{name}: {ty}") }
    }

    fn header(&self, name: &str, params: &[String], result: Option<&str>) -> String {
        let result = result.map(|ty| format!(" -> {ty}")).unwrap_or_default();
        format!("fn {name}({}){result}", params.join(", "))
    }

    fn structure(&self, name: &str, fields: &[(String, String)]) -> String {
        let fields: String =
            fields.iter().map(|(name, ty)| format!("    {name}: {ty},\n")).collect();
        format!("struct {name} {{\n{fields}}}\n")
    }

    fn construct(&self, ty: &str, fields: &[String]) -> String {
        format!("{ty}({})", fields.join(", "))
    }

    fn condition(&self, test: &str) -> String {
        test.to_owned()
    }
}

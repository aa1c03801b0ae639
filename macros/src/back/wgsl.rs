//! WGSL's syntax.

use super::Target;
use crate::ir::ops::Op;
use crate::ir::{LocalKind, Prim};

pub struct Wgsl;

impl Target for Wgsl {
    fn name(&self) -> &'static str {
        "WGSL"
    }

    fn prim(&self, prim: Prim) -> &'static str {
        if prim == Prim::Usize { "vec2<u32>" } else { prim.widened().name() }
    }

    fn template(&self, op: &Op) -> Option<&'static str> {
        op.wgsl
    }

    fn integer(&self, value: i128, ty: Prim) -> String {
        match ty {
            Prim::Usize => {
                self.join_words(&format!("{}u", value as u32), &format!("{}u", value >> 32))
            }
            _ => format!("{value}{}", if ty.is_signed() { "i" } else { "u" }),
        }
    }

    fn join_words(&self, low: &str, high: &str) -> String {
        format!("vec2({low}, {high})")
    }

    fn table(&self, name: &str, words: &str) -> String {
        format!("var {name} = array({words});")
    }

    fn array_field(&self, item: &str, len: &str) -> (String, String) {
        ("items".into(), format!("array<{item}, {len}>"))
    }

    fn array_items(&self, items: &[String]) -> String {
        format!("array({})", items.join(", "))
    }

    fn loop_opening(&self) -> &'static str {
        "loop {"
    }

    fn block_opening(&self) -> &'static str {
        "switch 0 { default {"
    }

    fn variable(&self, name: &str, ty: &str, kind: LocalKind) -> String {
        let keyword = if kind == LocalKind::Immutable { "let" } else { "var" };
        format!("{keyword} {name}: {ty}")
    }

    fn zero_initializer(&self) -> &'static str {
        ""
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

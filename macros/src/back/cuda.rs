//! CUDA C's syntax.

use super::Target;
use crate::ir::ops::Op;
use crate::ir::{LocalKind, Prim};

pub struct Cuda;

impl Target for Cuda {
    fn name(&self) -> &'static str {
        "CUDA C"
    }

    fn prim(&self, prim: Prim) -> &'static str {
        match prim {
            Prim::F32 | Prim::F16 | Prim::Bf16 => "float",
            Prim::U32 | Prim::U16 | Prim::U8 => "unsigned",
            Prim::I32 | Prim::I16 | Prim::I8 => "int",
            Prim::F64 => "double",
            Prim::U64 | Prim::Usize => "unsigned long long",
            Prim::I64 => "long long",
            Prim::Bool => "bool",
        }
    }

    fn template(&self, op: &Op) -> Option<&'static str> {
        op.cuda
    }

    fn integer(&self, value: i128, ty: Prim) -> String {
        let unsigned = if ty.is_signed() { "" } else { "u" };
        format!("{value}{unsigned}{}", if ty.words() == 2 { "ll" } else { "" })
    }

    fn join_words(&self, low: &str, high: &str) -> String {
        format!("({low} | (unsigned long long){high} << 32)")
    }

    fn table(&self, name: &str, words: &str) -> String {
        format!("static const unsigned {name}[] = {{{words}}};")
    }

    fn array_field(&self, item: &str, len: &str) -> (String, String) {
        (format!("items[{len}]"), item.into())
    }

    fn array_items(&self, items: &[String]) -> String {
        format!("{{{}}}", items.join(", "))
    }

    fn loop_opening(&self) -> &'static str {
        "while (true) {"
    }

    fn block_opening(&self) -> &'static str {
        "switch (0) { default: {"
    }

    fn variable(&self, name: &str, ty: &str, kind: LocalKind) -> String {
        let keyword = if kind == LocalKind::Immutable { "const " } else { "" };
        format!("{keyword}{ty} {name}")
    }

    fn zero_initializer(&self) -> &'static str {
        " = {}"
    }

    fn param(&self, name: &str, ty: &str, writable: bool) -> String {
        format!("{ty}{} {name}", if writable { "*" } else { "" })
    }

    fn header(&self, name: &str, params: &[String], result: Option<&str>) -> String {
        let result = result.unwrap_or("void");
        format!("__device__ __forceinline__ {result} {name}({})", params.join(", "))
    }

    fn structure(&self, name: &str, fields: &[(String, String)]) -> String {
        let fields: String =
            fields.iter().map(|(name, ty)| format!("    {ty} {name};\n")).collect();
        format!("struct {name} {{\n{fields}}};\n")
    }

    fn construct(&self, ty: &str, fields: &[String]) -> String {
        format!("{ty}{{{}}}", fields.join(", "))
    }

    fn condition(&self, test: &str) -> String {
        format!("({test})")
    }
}

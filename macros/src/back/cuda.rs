//! CUDA C's syntax.

use super::shader::Target;
use crate::ir::ops::Op;
use crate::ir::{LocalKind, Prim};

pub struct Cuda;

impl Target for Cuda {
    fn prim(&self, prim: Prim) -> &'static str {
        match prim {
            Prim::F32 => "float",
            Prim::U32 => "unsigned",
            Prim::I32 => "int",
            Prim::Bool => "bool",
        }
    }

    fn form(&self, op: &Op) -> &'static str {
        op.cuda
    }

    fn int_suffix(&self) -> &'static str {
        ""
    }

    fn variable(&self, name: &str, ty: &str, kind: LocalKind) -> String {
        let keyword = if kind == LocalKind::Fixed { "const " } else { "" };
        format!("{keyword}{ty} {name}")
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
